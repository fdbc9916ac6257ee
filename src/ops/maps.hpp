// A map turns the operands at one position into the value that an operation folds. Each operand has
// been converted to the accumulator T, and a mask is a byte.
#pragma once

#include "ops/masked.hpp"

namespace samebits::detail {

enum class MapKind : std::uint8_t { none, product, selection, selected_product, weighing };

/// The terms of vecdot. The first factor is conjugated.
template <class T>
struct Product {
  static SAMEBITS_SHARED T apply(T x, T y) {
    if constexpr (kIsComplex<T>) x.im = -x.im;
    return x * y;
  }
};

/// The terms of an average: a real input times its weight, and that weight. The pair travels as a
/// complex number, so both operands are read as one.
template <class T>
struct Weighing {
  static SAMEBITS_SHARED T apply(T x, T weight) { return {x.re * weight.re, weight.re}; }
};

template <class T>
struct Selection {
  static SAMEBITS_SHARED Selected<T> apply(T x, std::uint8_t mask) { return {x, mask != 0}; }
};

template <class T>
struct SelectedProduct {
  static SAMEBITS_SHARED Selected<T> apply(T x, T y, std::uint8_t mask) {
    return Selection<T>::apply(Product<T>::apply(x, y), mask);
  }
};

/// Calls `visitor` with the map that `kind` names, unless that is none.
template <class T, class Visitor>
void visit_map(MapKind kind, Visitor visitor) {
  if (kind == MapKind::product) visitor(Product<T>{});
  if (kind == MapKind::selection) visitor(Selection<T>{});
  if (kind == MapKind::selected_product) visitor(SelectedProduct<T>{});
  if constexpr (kIsComplex<T>) {
    if (kind == MapKind::weighing) visitor(Weighing<T>{});
  }
}

/// A mask is the last operand.
constexpr bool has_mask(MapKind kind) {
  return kind == MapKind::selection || kind == MapKind::selected_product;
}
constexpr bool multiplies(MapKind kind) {
  return kind == MapKind::product || kind == MapKind::selected_product || kind == MapKind::weighing;
}
constexpr int operand_count(MapKind kind) {
  return 1 + (multiplies(kind) ? 1 : 0) + (has_mask(kind) ? 1 : 0);
}
constexpr bool is_mask(MapKind kind, int operand) {
  return has_mask(kind) && operand == operand_count(kind) - 1;
}

}  // namespace samebits::detail
