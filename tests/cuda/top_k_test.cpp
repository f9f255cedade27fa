#include "reference/top_k.hpp"
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <sampan/engine/cuda.hpp>
#include <sampan/engine/cuda/sort.hpp>
#include <vector>

#include "support/gpu_check.hpp"

namespace sampan::detail {
namespace {

/// With values of k on both sides of the change from selecting to sorting.
template <class T>
void check_gpu_top_k(Index rows, Index columns, const std::vector<T>& x) {
  const test::OnGpu gpu_x(x);
  for (const Index k : {Index{0}, Index{1}, nvidia::most_selected_ranks, nvidia::most_selected_ranks + 1, columns}) {
    if (k > columns || k > 100) continue;
    for (const bool largest : {false, true}) {
      CAPTURE(rows, columns, k, largest);
      std::vector<std::int64_t> expected = test::unwritten<std::int64_t>(rows * k);
      const test::OnGpu positions(expected);
      launch(Reference{}, TopK<T>{rows, columns, k, largest, x.data(), expected.data()});
      launch(Cuda{}, TopK<T>{rows, columns, k, largest, gpu_x.data(), positions.data()});
      CHECK_CLOSE(positions.read(), expected);
    }
  }
}

template <class T, std::size_t Count>
void check_gpu_top_k_among(const std::array<T, Count>& choices) {
  test::Seeded seeded(312);
  for (const Index columns : {9, 60}) {
    std::vector<T> x(static_cast<std::size_t>(5 * columns));
    for (T& value : x) value = choices[seeded.bits() % Count];
    check_gpu_top_k(5, columns, x);
  }
}

template <class T>
void check_gpu_top_k_of_special_values() {
  using Limits = std::numeric_limits<T>;
  check_gpu_top_k_among(std::array{Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(),
                                   T{0}, -T{0}, Limits::min(), -Limits::min(), Limits::max(), T{-1}});
}

}  // namespace

TEST_CASE("top-k on the GPU agrees with the reference, and the earlier of equals comes first") {
  test::Seeded seeded(311);
  for (const Index rows : {0, 1, 3}) {
    for (const Index columns : {0, 1, 10, 33, 2100}) {
      check_gpu_top_k(rows, columns, seeded.values<float>(rows * columns));
      check_gpu_top_k(rows, columns, seeded.integers<std::int64_t>(rows * columns, -3, 3));
    }
  }
}

TEST_CASE("top-k on the GPU orders NaNs, infinities, zeros and the extreme integers") {
  check_gpu_top_k_of_special_values<float>();
  check_gpu_top_k_of_special_values<double>();
  check_gpu_top_k_among(
      std::array<std::int64_t, 4>{lowest<Index>, lowest<Index> + 1, highest<Index> - 1, highest<Index>});
}

}  // namespace sampan::detail
