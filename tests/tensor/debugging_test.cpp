#include <algorithm>
#include <chrono>
#include <sampan/debug/nan_check.hpp>
#include <sampan/debug/profiler.hpp>
#include <sampan/nn/recurrent.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/math.hpp>
#include <sampan/ops/ragged.hpp>
#include <sampan/ops/reduce.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/device.hpp"

using namespace sampan;
using sampan::test::Device;

namespace {

using Watched = Tensor<Shape<dyn>, float, Device>;

ProfileRow row_of(const Profiler& profiler, const std::string& operation, bool backward) {
  for (const ProfileRow& row : profiler.rows()) {
    if (row.operation == operation && row.backward == backward) return row;
  }
  return {};
}

}  // namespace

TEST_CASE("a profiler counts each operation's calls and memory, in both directions") {
  const auto x = Watched::ones({1 << 16}).set_requires_grad();
  Profiler profiler;
  const auto y = exp(sin(sin(x)));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  sum(y).backward();
  profiler.stop();
  static_cast<void>(sin(x));

  CHECK(row_of(profiler, "sin", false).calls == 2);
  CHECK(row_of(profiler, "sin", true).calls == 2);
  CHECK(row_of(profiler, "exp", false).bytes == sizeof(float) << 16);
  CHECK(profiler.peak_bytes() >= 4 * sizeof(float) << 16);
  double in_operations = 0;
  for (const ProfileRow& row : profiler.rows()) in_operations += row.seconds;
  CHECK(in_operations > 0);
  // The pause belongs to no operation.
  CHECK(profiler.seconds() - in_operations >= 0.02);
  CHECK(std::ranges::is_sorted(profiler.rows(), std::ranges::greater{}, &ProfileRow::seconds));
  CHECK_THAT(profiler.to_string(), ContainsSubstring("exp (backward)"));
}

TEST_CASE("a profiler finds the start of an operation that goes by two names") {
  const nn::Gru<2, 2, Device> gru;
  const auto x = to_ragged(Tensor<Shape<1, 3, 2>, float, Device>::ones());
  const Profiler profiler;
  static_cast<void>(gru(x).last * 2);
  CHECK(row_of(profiler, "gru", false).bytes > 0);
  CHECK(row_of(profiler, "arithmetic with a number", false).bytes > 0);
}

TEST_CASE("a NanCheck names the first operation that makes a NaN") {
  const auto x = Watched{4, -1, 0}.set_requires_grad();
  {
    const NanCheck check;
    CHECK_THROWS_WITH(exp(log(x * 2)),
                      "log, operation 2 of this NanCheck, gave 1 NaN in [3]; input 0 is [3] and "
                      "ranges from -2 to 8");
    CHECK_THROWS_WITH(exp(Watched{NAN}), ContainsSubstring("input 0 is [1] and already held NaN"));
    // The root's slope at 0 is infinite, and the square's is 0.
    const auto loss = sum(sqrt(square(x)));
    CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("the backward pass of square gave 1 NaN"));
    CHECK_FALSE(x.has_grad());
  }
  CHECK(std::isnan(sum(log(x)).item()));
}

TEST_CASE("fused layers give the same under a NanCheck, and are one row of a profile") {
  const nn::Sequential<nn::Conv2d<1, 2, 1, Device>, nn::BatchNorm<2, Device>, nn::Relu, nn::Conv2d<2, 2, 1, Device>,
                       nn::BatchNorm<2, Device>>
      net;
  const auto x = Tensor<Shape<2, 2, 2, 1>, float, Device>::randn();
  const Profiler profiler;
  const auto fused = net(x);
  CHECK(row_of(profiler, "conv2d + batch_norm", false).calls == 2);
  const NanCheck check;
  CHECK(max(abs(net(x) - fused)).item() < 1e-4);
}
