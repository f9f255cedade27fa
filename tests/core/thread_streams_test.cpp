#include <cstdint>
#include <future>
#include <sampan/core/random.hpp>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "support/catch.hpp"

namespace sampan::detail {
namespace {

using StreamDraws = std::vector<std::uint32_t>;

std::uint32_t stream_word(const RandomState& state) { return RandomStream(state).block(0, 0).words[0]; }

/// Draws as a run does, twice in each step.
StreamDraws stream_run(int steps, StreamDraws draws = {}) {
  for (int step = 0; step < steps; ++step) {
    for (int call = 0; call < 2; ++call) draws.push_back(stream_word(next_random_call()));
    advance_random_step();
  }
  return draws;
}

/// What the first steps after manual_seed(seed) must draw.
StreamDraws stream_expected(std::uint64_t seed, std::uint64_t steps) {
  StreamDraws draws;
  for (std::uint64_t i = 0; i < 2 * steps; ++i) draws.push_back(stream_word({seed, i / 2, i % 2}));
  return draws;
}

/// Returns when the thread has ended and given its stream back, which libc++'s std::async does not wait for.
template <class Body>
auto on_new_thread(const Body& body) {
  std::packaged_task<decltype(body())()> task(body);
  auto result = task.get_future();
  std::thread(std::move(task)).join();
  return result.get();
}

TEST_CASE("no other thread disturbs a seeded run", "[threads]") {
  const auto run_beside_others = [] {
    manual_seed(1);
    StreamDraws draws = stream_run(1);
    on_new_thread([] { return stream_run(2); });
    draws = stream_run(1, draws);
    on_new_thread([] { manual_seed(2); });
    draws = stream_run(1, draws);
    on_new_thread([] { set_random_state({1, 0, 0}); });
    return stream_run(1, draws);
  };
  CHECK(run_beside_others() == stream_expected(1, 4));
  CHECK(on_new_thread(run_beside_others) == stream_expected(1, 4));
}

TEST_CASE("seeding the main thread disturbs no run that is under way", "[threads]") {
  manual_seed(3);
  const StreamDraws alone = on_new_thread([] { return stream_run(2); });

  manual_seed(3);
  std::promise<void> begun;
  std::promise<void> seeded;
  std::future<StreamDraws> beside = std::async(std::launch::async, [&] {
    const StreamDraws first = stream_run(1);
    begun.set_value();
    seeded.get_future().wait();
    return stream_run(1, first);
  });
  begun.get_future().wait();
  manual_seed(3);
  seeded.set_value();
  CHECK(beside.get() == alone);
  CHECK(random_state_to_save() == RandomState{3, 0, 0});
}

TEST_CASE("threads that are not seeded follow the main thread's seed, and repeat nobody's numbers", "[threads]") {
  const auto draws_of_all = [](std::uint64_t seed) {
    manual_seed(seed);
    StreamDraws draws = on_new_thread([] {
      const StreamDraws outer = stream_run(3);
      return on_new_thread([&] { return stream_run(3, outer); });
    });
    draws = on_new_thread([&] { return stream_run(3, draws); });
    draws = stream_run(3, draws);
    return on_new_thread([&] { return stream_run(3, draws); });
  };
  const StreamDraws first = draws_of_all(4);
  const StreamDraws other = draws_of_all(5);
  CHECK(draws_of_all(4) == first);
  std::set<std::uint32_t> distinct(first.begin(), first.end());
  distinct.insert(other.begin(), other.end());
  CHECK(distinct.size() == 60);
}

TEST_CASE("a run that the main thread leaves to others resumes exactly", "[threads]") {
  manual_seed(6);
  const RandomState saved_by_trainer = on_new_thread([] {
    stream_run(2);
    return random_state_to_save();
  });
  CHECK(random_state_to_save() == saved_by_trainer);
  const StreamDraws unbroken = on_new_thread([] { return stream_run(2); });

  manual_seed(7);
  set_random_state(saved_by_trainer);
  CHECK(on_new_thread([] { return stream_run(2); }) == unbroken);
}

TEST_CASE("a main thread that trains saves its own stream", "[threads]") {
  manual_seed(8);
  on_new_thread([] { return stream_run(5); });
  stream_run(1);
  CHECK(random_state_to_save() == RandomState{8, 1, 0});
}

}  // namespace
}  // namespace sampan::detail
