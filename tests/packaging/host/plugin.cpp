#include <cstdint>
#include <sampan/core/random.hpp>
#include <sampan/engine/grad_mode.hpp>

#pragma GCC visibility push(default)
extern "C" {

std::uint64_t seed() { return sampan::random_state().seed; }

bool records_gradients() { return sampan::grad_enabled(); }

void start_threads() {
  sampan::set_num_threads(3);
  sampan::detail::context().pool.run(
      3, [](const void* /*closure*/, int /*part*/) {}, nullptr);
}
}
#pragma GCC visibility pop
