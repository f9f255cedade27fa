// A model, an optimizer, a loader and checkpoints, driven through random histories beside a plain reference.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "usage/history_run.hpp"
#include "usage/history_shrinker.hpp"

namespace sampan::test::history {
namespace {

std::uint64_t from_environment(const char* name, std::uint64_t fallback) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : fallback;
}

}  // namespace

TEST_CASE("In any history, each event gives the reference's result, or its error and no change", "[threads]") {
  const RestoreSettings restore;
  set_num_threads(1);  // waking a thread takes longer than such a step
  const ScratchFolder scratch;
  const auto fails = [&](const History& tried) { return !departure_in(tried, scratch.path()).empty(); };
  const std::uint64_t first = from_environment("SAMPAN_FIRST_HISTORY", 0);
  const std::uint64_t end = first + from_environment("SAMPAN_HISTORIES", 250);
  std::uint64_t number = first;
  while (number < end && !fails(random_history(number))) ++number;
  if (number < end) {
    const History shortest = shrunk(random_history(number), fails);
    FAIL("history " << number << " comes down to:\n" << shortest << '\n' << departure_in(shortest, scratch.path()));
  }
  SUCCEED();
}

TEST_CASE("A failing history comes down to the events that make it fail") {
  const auto steps_after_a_write = [](const History& tried) {
    const auto write = std::ranges::find(tried.events, Kind::write, &Event::kind);
    return std::ranges::count(write, tried.events.end(), Kind::step, &Event::kind) >= 2;
  };
  std::uint64_t number = 0;
  while (!steps_after_a_write(random_history(number)) || random_history(number).events.size() < 15) ++number;
  const History shortest = shrunk(random_history(number), steps_after_a_write);
  CHECK(steps_after_a_write(shortest));
  CHECK(shortest.events.size() == 3);
  CHECK(shortest.setup.merge_steps == 1);
  CHECK(shortest.events.back().terms == 0);
}

}  // namespace sampan::test::history
