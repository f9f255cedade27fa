#include <array>
#include <cstddef>
#include <sampan/dist/agreement.hpp>
#include <sampan/dist/run_checkpoints.hpp>
#include <sampan/io/checkpoint/fixed_settings.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/thread_job.hpp"

namespace sampan::test {
namespace {

struct RunTally {
  void save_state(StateWriter& writer) const { writer.integer("count", count); }
  void load_state(StateReader& reader) {
    reader.on_commit([this, saved = reader.integer("count")] { count = saved; });
  }

  Index count = 0;
};

std::vector<Index> steps_saved_in(const std::filesystem::path& folder) {
  std::vector<Index> steps;
  for (const io::CheckpointInfo& each : io::list_checkpoints(folder)) steps.push_back(each.step);
  return steps;
}

}  // namespace

TEST_CASE("run checkpoints: a run saves at its start, when due and at its stop, and the next goes on") {
  const ScratchFolder folder;
  const dist::RunCheckpointOptions options{.folder = folder / "run", .every = 2, .keep = {.keep_last = 9}};
  {
    RunTally tally;
    dist::RunCheckpoints checkpoints(options, tally);
    CHECK_FALSE(checkpoints.can_resume());
    CHECK_FALSE(checkpoints.resume().loaded);
    for (Index step = 1; step <= 5; ++step) {
      tally.count += 10;
      if (checkpoints.is_due(step)) checkpoints.save(step);
    }
    CHECK(checkpoints.stop(5) == folder / "run");
  }
  CHECK(steps_saved_in(folder / "run") == std::vector<Index>{0, 2, 4, 5});

  RunTally tally;
  dist::RunCheckpoints checkpoints(options, tally);
  CHECK(checkpoints.can_resume());
  CHECK_THROWS_WITH(checkpoints.save(6), ContainsSubstring("call resume first"));
  CHECK(checkpoints.resume().loaded.value().step == 5);
  CHECK(tally.count == 50);
  CHECK_THROWS_WITH(dist::RunCheckpoints({.every = 0}, tally), ContainsSubstring("every must be 1 or more"));
}

TEST_CASE("run checkpoints: without a folder only a stop saves, in a new one that a job agrees on", "[threads]") {
  const ScratchFolder folder;
  std::filesystem::create_directories(folder / "0/stopped-1");
  std::array<std::filesystem::path, 2> chosen;
  std::array<bool, 2> due{};
  const std::vector<std::string> errors = ThreadJob::run(2, [&](ThreadJob& job) {
    const auto rank = static_cast<std::size_t>(job.rank());
    RunTally tally;
    dist::RunCheckpoints checkpoints(job, {.every = 1, .fallback_parent = folder / std::to_string(rank)}, tally);
    checkpoints.resume();
    due.at(rank) = checkpoints.is_due(1);
    checkpoints.save(1);
    chosen.at(rank) = checkpoints.stop(3);
  });
  CHECK(errors == std::vector<std::string>(2));
  CHECK(due == std::array{false, false});
  CHECK(chosen == std::array{folder / "0/stopped-2", folder / "0/stopped-2"});
  CHECK(steps_saved_in(chosen[0]) == std::vector<Index>{3});
}

TEST_CASE("require_same: each trainer is told the first difference", "[threads]") {
  const auto compared = [](Index step_of_counts) {
    return ThreadJob::run(2, [&](ThreadJob& job) {
      dist::require_same(job, io::FixedSettings{{{"a", "x"}}}, RunTally{7 + step_of_counts * job.rank()});
    });
  };
  CHECK(compared(0) == std::vector<std::string>(2));
  const std::vector<std::string> errors = compared(1);
  CHECK_THAT(errors[0], ContainsSubstring("trainer 1 has count = 8, where this one has count = 7"));
  CHECK_THAT(errors[1], ContainsSubstring("trainer 0 has count = 7, where this one has count = 8"));
}

TEST_CASE("share_data: the shards interleave to the order of one process, and the seeds differ", "[threads]") {
  const data::Shuffle shuffle{7};
  dist::DataShare alone;
  ThreadJob::run(1, [&](ThreadJob& job) { alone = dist::share_data(job); });
  CHECK_FALSE(alone.shard);
  const std::vector<Index> whole = shuffle.order({alone.loader_seed, 0}).indices;

  std::array<dist::DataShare, 2> shares;
  std::array<std::uint64_t, 2> seeds{};
  ThreadJob::run(2, [&](ThreadJob& job) {
    const auto rank = static_cast<std::size_t>(job.rank());
    manual_seed(0);
    shares.at(rank) = dist::share_data(job, true);
    seeds.at(rank) = random_state().seed;
  });
  for (std::size_t rank = 0; rank < 2; ++rank) {
    const data::Distributed sampler{shuffle, shares[rank].shard.value()};
    CHECK(sampler.order({shares[rank].loader_seed, 0}).indices ==
          std::vector{whole[rank], whole[rank + 2], whole[rank + 4]});
  }
  CHECK(shares[0].loader_seed != shares[1].loader_seed);
  CHECK(seeds[0] == 0);
  CHECK(seeds[1] != 0);
}

}  // namespace sampan::test
