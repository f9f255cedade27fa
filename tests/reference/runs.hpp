// The inner loops of the plain products, on operands that are widened beforehand. Unoptimised or emulated, the tests
// would otherwise spend most of their time here, converting each element again for every product that it is in.
#pragma once

#include <cstddef>
#include <sampan/core/element.hpp>
#include <vector>

// The loops touch only the reference's own copies, so the sanitizers have nothing of the library's to check in them.
#define SAMPAN_UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace sampan::detail::reference {

template <class T>
std::vector<double> in_doubles(const T* from, Index count, Index stride = 1) {
  std::vector<double> copy(static_cast<std::size_t>(count));
  for (Index i = 0; i < count; ++i) copy[i] = convert<double>(from[i * stride]);
  return copy;
}

SAMPAN_UNCHECKED inline double add_products(double sum, const double* a, const double* b, Index count) {
  for (Index i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

SAMPAN_UNCHECKED inline void add_multiples(double* sums, double factor, const double* values, Index count) {
  for (Index i = 0; i < count; ++i) sums[i] += factor * values[i];
}

}  // namespace sampan::detail::reference
