#include <cstdio>
#include <samebits/samebits.hpp>

int main() {
  using samebits::DType;
  const float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
  float sums[2];
  samebits::sum({matrix, DType::float32, {2, 3}}, {1}, {sums, DType::float32, {2}});
  std::printf("%g %g\n", sums[0], sums[1]);
}
