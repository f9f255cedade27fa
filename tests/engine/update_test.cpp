#include <algorithm>
#include <atomic>
#include <cstdint>
#include <sampan/engine/cpu/update.hpp>
#include <vector>

#include "support/update_check.hpp"

namespace sampan::detail {
namespace {

using FloatParameters = std::vector<test::TrialParameter<float>>;

TEMPLATE_TEST_CASE("the optimizer's passes agree with their reference", "", float, double) {
  test::for_each_instruction_set([] { test::check_odd_steps<TestType>(Cpu{}); });
}

TEST_CASE("the optimizer's passes agree with their reference on several threads", "[threads]") {
  test::Seeded seeded(23);
  const FloatParameters parameters{{seeded, 9001}, {seeded, 3}, {seeded, 401 * 19, 19}, {seeded, 140, 7, 0.5, 1}};
  test::for_each_configuration([&] { test::check_steps(Cpu{}, parameters); });
}

bool update_keeps_subnormals() {
  volatile float tiny = 0x1p-140F;
  volatile float doubled = tiny * 2;
  return bits_as<std::uint32_t, float>(+doubled) != 0;
}

TEST_CASE("an update flushes subnormal numbers, and then restores the mode of every thread", "[threads]") {
  test::Seeded seeded(24);
  FloatParameters parameters{{seeded, 17000, 0, 0, 2}};
  parameters[0].gradient.assign(17000, 0);
  parameters[0].state.assign(parameters[0].state.size(), 0x1p-140F);
  std::vector<float> flushed = parameters[0].state;
  std::fill_n(flushed.begin(), 17000, 0.0F);

  test::for_each_configuration([&] {
    CHECK_CLOSE(test::after_two_steps(Cpu{}, Cpu::memory(), parameters).parameters[0].state, flushed, 0);
    std::atomic<int> keeping = 0;
    cpu::parallel_parts(num_threads(), [&](int /*part*/) { keeping += update_keeps_subnormals() ? 1 : 0; });
    CHECK(keeping == num_threads());
  });

  const cpu::FlushSubnormals callers_choice;
  test::after_two_steps(Cpu{}, Cpu::memory(), FloatParameters{{seeded, 5}});
  CHECK(!update_keeps_subnormals());
}

}  // namespace
}  // namespace sampan::detail
