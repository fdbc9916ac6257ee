// The contract's tree as a scalar recursion, sharing no code with the library.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace reference {

template <class T, class Join>
T tree(std::span<const T> items, Join join) {
  if (items.size() == 1) return items[0];
  const std::size_t left = std::bit_floor(items.size() - 1);
  return join(tree(items.first(left), join), tree(items.subspan(left), join));
}

/// Values whose sums round at nearly every join.
inline std::vector<float> sample(std::size_t count, unsigned seed = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = std::ldexp(normal(random), static_cast<int>(random() % 12));
  return values;
}

/// The sums of a row-major matrix over `axis`.
inline std::vector<float> sums(const std::vector<float>& matrix, std::int64_t columns, int axis) {
  std::vector<std::vector<float>> lines(axis == 0 ? columns : matrix.size() / columns);
  for (std::size_t i = 0; i < matrix.size(); ++i) {
    lines[axis == 0 ? i % columns : i / columns].push_back(matrix[i]);
  }
  std::vector<float> result;
  result.reserve(lines.size());
  for (const auto& line : lines) result.push_back(tree<float>(line, std::plus<>{}) + 0.0F);
  return result;
}

inline std::vector<std::uint32_t> bits(const std::vector<float>& values) {
  std::vector<std::uint32_t> result;
  result.reserve(values.size());
  for (const float value : values) result.push_back(std::bit_cast<std::uint32_t>(value));
  return result;
}

}  // namespace reference
