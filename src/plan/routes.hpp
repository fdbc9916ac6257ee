// Which routes and block shapes can serve a pass.
#pragma once

#include "plan/pass.hpp"

namespace samebits::detail {

inline constexpr int kCacheLine = 128;
/// Plans that write states of short subtrees read at least so many bytes for each that they write.
inline constexpr int kInputPerScratch = 8;

/// One pass's input on one route, reduced to the numbers that decide its shape.
struct Work {
  Route route;
  int element_bytes;
  int state_bytes;
  int64_t outputs;
  int64_t length;
  int64_t line_outputs;  // the extent of the innermost kept axis; for slabs, the columns of one

  Work(Route route, const Geometry& geometry, int element_bytes, int state_bytes);

  int width() const { return pack_width(route, element_bytes, state_bytes); }
  int loads() const { return loads_per_step(route); }
  int64_t bytes() const { return outputs * length * element_bytes; }
  int64_t line_packs() const { return ceil_div(line_outputs, is_columns(route) ? width() : 1); }
  int64_t packs() const { return outputs / line_outputs * line_packs(); }

  int64_t part_length(Shape shape) const;
  int64_t parts(Shape shape) const {
    return std::max<int64_t>(1, ceil_div(length, part_length(shape)));
  }
  int64_t shared_bytes(Shape shape) const;
  bool fits(Shape shape) const;
};

/// Whether the innermost reduced axis lies within a sector, which gives lanes too little to read.
bool has_scrap_lines(const PerAxis<Axis>& reduced);

/// The low bits that any stride from the `first` axis on sets.
uint64_t stride_bits(const PerAxis<Axis>& axes, int first,
                     int64_t Axis::*stride = &Axis::in_stride);

/// Whether all of the axes are broadcast.
bool is_repeated(const PerAxis<Axis>& axes);

/// Whether the input's address and strides are all multiples of `bytes`.
bool input_is_aligned(const Problem& problem, int bytes);

Source input_source(const Problem& problem);

/// Throws past the GPU's limit.
int64_t checked_blocks(int64_t blocks);

bool can_serve(Route route, const Problem& problem);

}  // namespace samebits::detail
