#include <atomic>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <sampan/data/distributed.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/dist/job_checkpoints.hpp>
#include <sampan/io/weights/weights.hpp>
#include <set>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/thread_job.hpp"

namespace sampan::test {
namespace {

using JobWeights = Buffer<Shape<dyn>>;
using JobErrors = std::vector<std::string>;

JobWeights job_weights_of(Index value, Index size = 3) { return JobWeights(Tensor<Shape<dyn>>::full(value, {size})); }

/// Counts what passes, as a stand-in for the servers.
struct CountedRemoteMemory final : detail::Memory {
  void* allocate(std::size_t bytes) override { return Cpu::memory().allocate(bytes); }
  void release(void* block, std::size_t bytes) noexcept override { Cpu::memory().release(block, bytes); }
  void upload(void* block, const void* host, std::size_t bytes) override {
    uploaded += bytes;
    largest = std::max(largest.load(), bytes);
    std::memcpy(block, host, bytes);
  }
  void download(void* host, const void* block, std::size_t bytes) override {
    downloaded += bytes;
    largest = std::max(largest.load(), bytes);
    std::memcpy(host, block, bytes);
  }
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override { throw Error("a remote copy"); }
  void zero(void* block, std::size_t bytes) override { std::memset(block, 0, bytes); }
  MemoryUsage usage() override { return {}; }
  void trim() override {}
  bool is_host() const override { return false; }
  int ordinal() const override { return 0; }
  bool is_remote() const override { return true; }
  std::string name() const override { return "servers"; }

  std::atomic<std::size_t> uploaded = 0;
  std::atomic<std::size_t> downloaded = 0;
  std::atomic<std::size_t> largest = 0;
};

/// As an optimizer with an open group: one array that all trainers share, and one of their own with swapped axes.
struct JobSums {
  JobSums(detail::Array common, Index rank) : shared(std::move(common)), own(Cpu::memory(), DType::i64, {2, 3}) {
    for (Index i = 0; i < 6; ++i) own.data<Index>()[i] = 10 * rank + i;
  }
  void save_state(StateWriter& writer) const {
    writer.array("shared", shared);
    writer.array("own", own, {1, 0});
  }
  void load_state(StateReader& reader) const {
    reader.array("shared", shared);
    reader.array("own", own, {1, 0});
  }
  std::vector<Index> values() const { return {own.data<Index>(), own.data<Index>() + 6}; }

  detail::Array shared;
  detail::Array own;
};

struct JobSamples {
  static Index size() { return 24; }
  std::tuple<Index> operator[](Index index) const { return index; }
};

auto job_loader(const data::Shard& shard, Index batch_size) {
  return data::DataLoader{JobSamples{}, data::BatchSampler{data::Distributed{data::Shuffle{24}, shard}, batch_size}};
}

std::vector<Index> next_job_batch(auto& loader) {
  const auto [indices] = *loader.continue_epoch().begin();
  return indices.to_vector();
}

std::set<std::string> job_tensors_in(const std::filesystem::path& path) {
  const io::SafetensorsReader reader(path);
  std::set<std::string> names;
  for (const io::TensorInfo& tensor : reader.tensors()) names.insert(tensor.name);
  return names;
}

std::filesystem::path latest_job_file(const std::filesystem::path& folder) {
  return io::list_checkpoints(folder).back().path;
}

}  // namespace

TEST_CASE("A job of one writes the bytes that CheckpointFolder writes") {
  const ScratchFolder scratch;
  dist::LocalJob job;
  dist::JobCheckpoints joint(job, scratch / "job");
  io::CheckpointFolder plain(scratch / "plain");
  JobWeights weights = job_weights_of(1);
  CHECK_FALSE(joint.resume(weights).loaded);
  CHECK(read_file(joint.save_scored(4, 0.5, weights)) == read_file(plain.save_scored(4, 0.5, weights)));
  CHECK(read_file(joint.save_last(7, weights)) == read_file(plain.save(7, weights)));
  CHECK(joint.best()->step == 4);
  CHECK(joint.resume(weights).loaded->step == 7);
  CHECK_THROWS_WITH(joint.save(6, weights), ContainsSubstring("cannot save step 6 after step 7"));
}

TEST_CASE("Each trainer gets its own state back, and only rank 0 needs the folder", "[threads]") {
  const int trial = GENERATE(range(0, 8));
  const Index ranks = 2 + trial % 3;
  const auto pick = [&](Index rank, int what) { return Index{detail::philox(trial, rank, what).words[0] % 3}; };
  const ScratchFolder scratch;
  const auto folder_of = [&](Index rank) { return scratch / std::to_string(rank); };
  std::vector<std::vector<Index>> expected(ranks);
  std::vector<std::vector<Index>> found(ranks);
  const auto run = [&](bool resumes) {
    return ThreadJob::run(ranks, [&](ThreadJob& job) {
      const Index rank = job.rank();
      manual_seed(resumes ? 99 : rank);
      JobWeights first = job_weights_of(resumes ? -1 : pick(rank, 0));
      JobWeights second = job_weights_of(resumes ? -1 : pick(rank, 1), pick(rank, 2));
      auto loader = job_loader(job.shard(0), 2);
      dist::JobCheckpoints checkpoints(job, folder_of(rank));
      Index step = pick(rank, 3);
      if (resumes) {
        step = checkpoints.resume(first, second, loader).loaded->step;
      } else {
        for (Index i = 0; i < step; ++i) next_job_batch(loader);
        checkpoints.save(step, first, second, loader);
      }
      std::vector<Index>& seen = (resumes ? found : expected)[rank] = next_job_batch(loader);
      seen.insert(seen.end(), {step, static_cast<Index>(random_state().seed), static_cast<Index>(loader.state().seed)});
      for (const JobWeights* each : {&first, &second}) {
        for (const float value : each->to_vector()) seen.push_back(static_cast<Index>(value));
      }
    });
  };
  REQUIRE(run(false) == JobErrors(ranks));
  REQUIRE(run(true) == JobErrors(ranks));
  CHECK(found == expected);
  CHECK(scratch.entries() == 1);

  Index largest = 0;
  Index differing = 0;
  for (Index rank = 0; rank < ranks; ++rank) {
    largest = std::max(largest, pick(rank, 3));
    differing += pick(rank, 0) != pick(0, 0) ? 1 : 0;
    differing += pick(rank, 2) != pick(0, 2) || (pick(0, 2) > 0 && pick(rank, 1) != pick(0, 1)) ? 1 : 0;
  }
  CHECK(io::list_checkpoints(folder_of(0)).back().step == largest);
  CHECK(std::ssize(job_tensors_in(latest_job_file(folder_of(0)))) == 2 + differing);
}

TEST_CASE("Whoever takes the writer's objects takes its step, though another trainer was ahead", "[threads]") {
  const Index after = GENERATE(1, 3);
  const ScratchFolder scratch;
  REQUIRE(ThreadJob::run(2, [&](ThreadJob& job) {
            dist::JobCheckpoints(job, scratch.path()).save(job.rank() == 0 ? 2 : 9, job_weights_of(1));
          }) == JobErrors(2));
  for (const Index run : {0, 1}) {
    std::vector<Index> steps(after);
    REQUIRE(ThreadJob::run(after, [&](ThreadJob& job) {
              JobWeights weights = job_weights_of(0);
              dist::JobCheckpoints checkpoints(job, scratch.path());
              steps[job.rank()] = checkpoints.resume(weights).loaded->step;
              checkpoints.save(steps[job.rank()] + 1, weights);
            }) == JobErrors(after));
    CHECK(steps == (after == 1 ? std::vector{2 + run} : std::vector{2 + run, 9 + run, 2 + run}));
  }
}

TEST_CASE("Another number of trainers, or one process, goes on at the same place in the data", "[threads]") {
  const Index before = GENERATE(1, 2, 3);
  const Index after = GENERATE(1, 2, 6);
  CAPTURE(before, after);
  const ScratchFolder scratch;
  REQUIRE(ThreadJob::run(before, [&](ThreadJob& job) {
            auto loader = job_loader(job.shard(0), 6 / before);
            next_job_batch(loader);
            dist::JobCheckpoints(job, scratch.path()).save(1, job_weights_of(5), loader);
          }) == JobErrors(before));
  const std::vector<Index> order = data::Shuffle{24}.order({}).indices;
  const std::multiset<Index> second_step(order.begin() + 6, order.begin() + 12);

  std::vector<std::vector<Index>> batches(after);
  std::vector<std::uint64_t> seeds(2 * after);
  REQUIRE(ThreadJob::run(after, [&](ThreadJob& job) {
            auto loader = job_loader(job.shard(0), 6 / after);
            JobWeights weights = job_weights_of(0);
            const Index step = dist::JobCheckpoints(job, scratch.path()).resume(weights, loader).loaded->step;
            if (step != 1 || weights.data()[2] != 5) throw Error("not loaded");
            batches[job.rank()] = next_job_batch(loader);
            seeds[job.rank()] = random_state().seed;
            seeds[after + job.rank()] = loader.state().seed;
          }) == JobErrors(after));
  std::multiset<Index> seen;
  for (const std::vector<Index>& batch : batches) seen.insert(batch.begin(), batch.end());
  CHECK(seen == second_step);
  CHECK(std::set(seeds.begin(), seeds.end()).size() == seeds.size());

  const detail::PrivateRandom random({});
  const std::filesystem::path path = latest_job_file(scratch.path());
  JobWeights weights = job_weights_of(0);
  CHECK(io::load_weights(path, weights).complete());
  auto whole = job_loader({}, 6);
  io::load_checkpoint(path, weights, whole);
  CHECK(next_job_batch(whole) == std::vector(order.begin() + 6, order.begin() + 12));
  auto first_shard = job_loader({.ranks = before}, 6 / before);
  io::load_checkpoint(path, weights, first_shard);
  CHECK(next_job_batch(first_shard).front() == order[6]);
  auto smaller = job_loader({}, 4);
  CHECK_THROWS_WITH(io::load_checkpoint(path, weights, smaller), ContainsSubstring("with a batch size of"));
}

TEST_CASE("Arrays on the servers are read by the writer and filled by rank 0, in pieces", "[threads]") {
  constexpr Index bytes = 9 << 20;
  CountedRemoteMemory servers;
  const detail::Array table = detail::Array::zeros(servers, DType::u8, {bytes});
  char& last = static_cast<char*>(table.address())[bytes - 1];
  last = 7;
  const ScratchFolder scratch;
  std::atomic<std::size_t> sent = 0;
  REQUIRE(ThreadJob::run(3, [&](ThreadJob& job) {
            dist::JobCheckpoints checkpoints(job, scratch.path());
            checkpoints.save(1, JobSums(table, job.rank()));
            if (job.rank() == 0) last = 0;
            JobSums sums(table, 9);
            checkpoints.resume(sums);
            if (sums.values() != JobSums(table, job.rank()).values() || last != 7) {
              throw Error("not loaded");
            }
            sent += job.sent;
          }) == JobErrors(3));
  CHECK(servers.downloaded == bytes);
  CHECK(servers.uploaded == bytes);
  CHECK(servers.largest <= 4 << 20);
  CHECK(sent < 100'000);

  // Without servers, every trainer needs the array.
  CHECK(ThreadJob::run(3, [&](ThreadJob& job) {
          JobSums sums(detail::Array::zeros(Cpu::memory(), DType::u8, {bytes}), 9);
          dist::JobCheckpoints(job, scratch.path()).resume(sums);
          if (sums.values()[1] != 10 * job.rank() + 1 || sums.shared.data<char>()[bytes - 1] != 7)
            throw Error("not loaded");
        }) == JobErrors(3));
}

TEST_CASE("Stages with other objects, and more than one gather can carry, are saved", "[threads]") {
  constexpr Index size = 4'500'000;
  const ScratchFolder scratch;
  CHECK(ThreadJob::run(2, [&](ThreadJob& job) {
          dist::JobCheckpoints checkpoints(job, scratch.path());
          JobWeights stage = job_weights_of(0, job.rank() == 0 ? 1 : size);
          float* const values = stage.mutable_data();
          for (Index i = 0; i < stage.size(); i += 1000) values[i] = static_cast<float>(i + 1);
          const auto named = [&] { return io::named("stage" + std::to_string(job.rank()), stage); };
          checkpoints.save(0, named());
          for (Index i = 0; i < stage.size(); i += 1000) values[i] = 0;
          checkpoints.resume(named());
          for (Index i = 0; i < stage.size(); i += 1000) {
            if (values[i] != static_cast<float>(i + 1)) throw Error("not loaded");
          }
          if (job.longest >= sizeof(float) * size) throw Error("sent whole");
        }) == JobErrors(2));
}

TEST_CASE("A trainer that has ended is in the checkpoints that the others go on saving", "[threads]") {
  const ScratchFolder scratch;
  REQUIRE(ThreadJob::run(3, [&](ThreadJob& job) {
            dist::JobCheckpoints checkpoints(job, scratch.path(), {.keep_last = 9, .mode = ScoreMode::max});
            const Index last = 1 + 2 * job.rank();
            for (Index step = 1; step < last; ++step)
              checkpoints.save_scored(step, -step * job.rank(), job_weights_of(step));
            checkpoints.save_last(last, job_weights_of(last));
            if (checkpoints.latest()->step != 5 || checkpoints.best()->score != -1) throw Error("another listing");
          }) == JobErrors(3));
  std::filesystem::remove(latest_job_file(scratch.path()));
  std::vector<Index> steps(3);
  CHECK(ThreadJob::run(3, [&](ThreadJob& job) {
          JobWeights weights = job_weights_of(0);
          steps[job.rank()] = dist::JobCheckpoints(job, scratch.path()).resume(weights).loaded->step;
          if (weights.data()[0] != static_cast<float>(steps[job.rank()])) throw Error("not loaded");
        }) == JobErrors(3));
  CHECK(steps == std::vector<Index>{1, 3, 4});

  // The trainer that was ahead is gone.
  CHECK(ThreadJob::run(2, [&](ThreadJob& job) {
          JobWeights weights = job_weights_of(0);
          dist::JobCheckpoints checkpoints(job, scratch.path());
          checkpoints.save(checkpoints.resume(weights).loaded->step, weights);
        }) == JobErrors(2));
}

TEST_CASE("A save outlives any one trainer, lost at any point of it", "[threads]") {
  const Index lost = GENERATE(0, 1);
  const Index round = GENERATE(range(0, 4));
  CAPTURE(lost, round);
  const ScratchFolder scratch;
  JobErrors expected(3);
  expected[lost] = "lost";
  REQUIRE(ThreadJob::run(3, [&](ThreadJob& job) {
            dist::JobCheckpoints checkpoints(job, scratch.path());
            checkpoints.save(1, job_weights_of(0));
            if (job.rank() == lost) job.lost_at = job.gathers + round;
            checkpoints.save(2, job_weights_of(10 + job.rank()));
            checkpoints.save(3, job_weights_of(20 + job.rank()));
          }) == expected);
  std::vector<float> values(3);
  REQUIRE(ThreadJob::run(3, [&](ThreadJob& job) {
            JobWeights weights = job_weights_of(0);
            dist::JobCheckpoints(job, scratch.path()).resume(weights);
            values[job.rank()] = weights.data()[0];
          }) == JobErrors(3));
  CHECK(values == (lost == 0 ? std::vector<float>{21, 21, 22} : std::vector<float>{20, 20, 22}));
  CHECK(io::list_checkpoints(scratch.path()).size() == 3);
}

TEST_CASE("What fails on one trainer throws on all, with its cause, and changes nothing", "[threads]") {
  const ScratchFolder scratch;
  const auto all_fail = [&](const std::string& cause, const std::function<void(ThreadJob&)>& body) {
    for (const std::string& error : ThreadJob::run(3, body)) CHECK_THAT(error, ContainsSubstring(cause));
  };
  const auto save = [&](ThreadJob& job) {
    dist::JobCheckpoints checkpoints(job, scratch / "run");
    for (const Index step : {1, 2}) checkpoints.save(step, job_weights_of(step));
  };
  all_fail("need a folder", [&](ThreadJob& job) {
    const dist::JobCheckpoints checkpoints(job, job.rank() == 0 ? scratch.write("file", "") : "");
  });
  all_fail("0 or more", [&](ThreadJob& job) { dist::JobCheckpoints(job, scratch / "run").save(1 - job.rank()); });
  REQUIRE(ThreadJob::run(3, save) == JobErrors(3));
  all_fail("call resume first", save);

  std::atomic<int> changed = 0;
  all_fail("float [4] here", [&](ThreadJob& job) {
    JobWeights weights = job_weights_of(0, job.rank() == 2 ? 4 : 3);
    try {
      dist::JobCheckpoints(job, scratch / "run").resume(weights);
    } catch (const IoError&) {
      changed += weights.data()[0] != 0 ? 1 : 0;
      throw;
    }
  });
  CHECK(changed == 0);

  const std::filesystem::path newest = latest_job_file(scratch / "run");
  std::filesystem::resize_file(newest, file_size(newest) - 1);
  CHECK(ThreadJob::run(3, [&](ThreadJob& job) {
          JobWeights weights = job_weights_of(0);
          const io::ResumeReport report = dist::JobCheckpoints(job, scratch / "run").resume(weights);
          if (report.damaged.size() != 1 || weights.data()[0] != 1) throw Error("not passed over");
        }) == JobErrors(3));
  CHECK_FALSE(exists(newest));
}

}  // namespace sampan::test
