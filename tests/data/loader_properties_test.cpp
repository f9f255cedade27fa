// What every sampler and every stream promises, over random sizes, ranks, workers and policies.
#include <algorithm>
#include <atomic>
#include <functional>
#include <optional>
#include <sampan/data/adaptors.hpp>
#include <sampan/data/bucket_sampler.hpp>
#include <sampan/data/curriculum_sampler.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/data/weighted.hpp>
#include <stdexcept>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"
#include "support/saved_state.hpp"

using namespace sampan;

namespace {

/// Counts the records that are alive.
struct Tallied {
  explicit Tallied(Index value) : number(value) { ++alive; }
  Tallied(const Tallied& other) : Tallied(other.number) {}
  Tallied& operator=(const Tallied&) = default;
  ~Tallied() { --alive; }

  Index number;
  static inline std::atomic<Index> alive{0};
};

struct CountingStream {
  Index count;
  Index unreadable = -1;
  int opened = 0;

  struct Reader {
    const CountingStream* stream;
    Index read = 0;

    std::optional<Tallied> next() {
      if (read == stream->unreadable) throw IoError("the disk failed");
      return read < stream->count ? std::optional(Tallied(read++)) : std::nullopt;
    }
  };
  Reader open() {
    ++opened;
    return {this};
  }
  static Index decode(const Tallied& record) { return record.number; }
};

const auto with_noise = [](Index number) { return std::pair(number, Tensor<Shape<>>::rand()); };

struct Step {
  std::vector<Index> samples;
  std::vector<float> noise;
  Index fillers;
  Index epoch;
  bool operator==(const Step&) const = default;
};

/// Any batch sampler, so that the loader is compiled once.
struct ErasedSampler {
  template <class Sampler>
  explicit ErasedSampler(Sampler sampler)
      : batches([sampler](const data::Epoch& epoch) { return sampler.batches(epoch); }) {}
  std::function<std::vector<data::Selection>(const data::Epoch&)> batches;
};

template <class Loader>
std::vector<Step> two_epochs(Loader& loader, std::vector<detail::SavedState>* snapshots = nullptr) {
  std::vector<Step> steps;
  while (loader.epoch() < 2) {
    for (const auto& batch : loader) {
      const auto& [numbers, noise] = batch.with_fillers();
      if (!std::ranges::equal(numbers.to_vector(), batch.indices())) FAIL("the fields are not those of the indices");
      steps.push_back({numbers.to_vector(), noise.to_vector(), batch.fillers(), loader.epoch()});
      if (snapshots != nullptr) snapshots->push_back(test::snapshot_state(loader));
    }
  }
  return steps;
}

/// The batches of `make(options)`, once it is shown that neither workers nor a resume change them.
template <class Make>
std::vector<Step> checked_steps(const Make& make, int workers) {
  auto plain = make({.seed = 5});
  std::vector<Step> steps = two_epochs(plain);
  CHECK(std::ssize(steps) == 2 * plain.size());
  auto busy = make({.workers = workers, .prefetch = 3, .seed = 5});
  std::vector<detail::SavedState> snapshots;
  CHECK((two_epochs(busy, &snapshots) == steps));
  for (std::size_t made = 1; made <= snapshots.size(); ++made) {
    auto resumed = make({.workers = static_cast<int>(made % 2), .seed = 6});
    test::restore_state(snapshots[made - 1], resumed);
    if (!std::ranges::equal(two_epochs(resumed), std::span(steps).subspan(made))) FAIL("after step " << made);
  }
  return steps;
}

enum class Kind : std::uint8_t { in_order, shuffled, buckets, weighted, stream, curriculum };

}  // namespace

TEST_CASE("each sample is seen as often as promised, whatever the workers, and a resume at any step goes on alike",
          "[threads]") {
  test::Seeded seeded(21);
  for (int trial = 0; trial < 72; ++trial) {
    const auto kind = static_cast<Kind>(trial % 6);
    const auto last = static_cast<data::LastBatch>(trial / 6 % 3);
    const Index ranks = seeded.integer(1, 4);
    const Index batch = seeded.integer(1, 5);
    const bool even = seeded.integer(0, 3) == 0;
    const Index size = seeded.integer(last == data::LastBatch::drop || even ? ranks * batch : 1, 23);
    const Index buffer = seeded.integer(1, 30);
    const auto workers = static_cast<int>(seeded.integer(1, 4));
    const std::vector<Index> numbers = data::InOrder{size}.order({}).indices;
    const std::vector<double> weights = seeded.values<double>(size, 0.1, 1);
    CAPTURE(trial, ranks, batch, even, size, buffer);

    const auto sampler = [&](const data::Shard& shard) {
      const auto dealt = [&](auto order) {
        return ErasedSampler(data::BatchSampler{data::Distributed{order, shard}, batch, last});
      };
      if (kind == Kind::in_order) return dealt(data::InOrder{size});
      if (kind == Kind::shuffled) return dealt(data::Shuffle{size});
      if (kind == Kind::weighted) return dealt(data::Weighted{weights, {.replacement = false}});
      if (kind == Kind::buckets) {
        return ErasedSampler(
            data::BucketSampler{data::Distributed{data::Shuffle{size}, shard}, numbers, batch, {2, last}});
      }
      const data::CurriculumMetric metric{"weight", weights, data::Admit::by_percentile, 1, 4, data::LinearPacing{5}};
      return ErasedSampler(data::CurriculumSampler(size, {metric}, {batch}, shard));
    };
    std::vector seen(2, std::vector<Index>(numbers.size()));
    std::size_t step_count = 0;
    for (Index rank = 0; rank < ranks; ++rank) {
      const data::Shard shard{rank, ranks, even, 0};
      const auto indexed = [&](const data::LoaderOptions& options) {
        return data::DataLoader{data::Mapped{numbers, with_noise}, sampler(shard), options};
      };
      const auto streamed = [&](const data::LoaderOptions& options) {
        return data::DataLoader{data::Mapped{CountingStream{size}, with_noise},
                                data::StreamSampler{batch, {buffer, last, shard}}, options};
      };
      const std::vector<Step> steps =
          kind == Kind::stream ? checked_steps(streamed, workers) : checked_steps(indexed, workers);
      if (rank == 0) step_count = steps.size();
      CHECK(steps.size() == step_count);
      for (const Step& step : steps) {
        if (last != data::LastBatch::normal) CHECK(std::ssize(step.samples) == batch);
        for (Index i = 0; i < std::ssize(step.samples) - step.fillers; ++i) ++seen[step.epoch][step.samples[i]];
      }
    }
    if (kind == Kind::curriculum) continue;  // it draws with replacement
    Index each = even ? size / ranks : (size + ranks - 1) / ranks;
    if (last == data::LastBatch::drop) each -= each % batch;
    for (const std::vector<Index>& counts : seen) {
      CHECK(std::ranges::max(counts) == 1);
      CHECK(std::ranges::count(counts, 1) == std::min(size, each * ranks));
    }
  }
}

TEST_CASE("without a buffer, a stream gives the batches of a data set, and with one a new order each epoch") {
  const std::vector<Index> numbers = data::InOrder{10}.order({}).indices;
  for (const data::Shard shard : {data::Shard{0, 1}, {3, 4}, {11, 12}}) {
    data::DataLoader indexed{
        data::Mapped{numbers, with_noise},
        ErasedSampler(data::BatchSampler{data::Distributed{data::InOrder{10}, shard}, 4, data::LastBatch::fill}),
        {.seed = 1}};
    data::DataLoader streamed{data::Mapped{CountingStream{10}, with_noise},
                              data::StreamSampler{4, {1, data::LastBatch::fill, shard}},
                              {.seed = 1}};
    CHECK((two_epochs(indexed) == two_epochs(streamed)));
  }
  const auto make = [](Index buffer) {
    return data::DataLoader{data::Mapped{CountingStream{40}, with_noise}, data::StreamSampler{40, {buffer}}};
  };
  auto shuffled = make(8);
  const std::vector<Step> steps = two_epochs(shuffled);
  CHECK(steps[0].samples != steps[1].samples);
  auto other = make(9);
  CHECK_THROWS_WITH(test::copy_state(shuffled, other), ContainsSubstring("gives other batches"));
}

TEST_CASE("a stream holds a bounded number of records, and is not read again after a break", "[threads]") {
  CountingStream stream{5000};
  data::DataLoader loader{stream, data::StreamSampler{10, {.shuffle_buffer = 100}}, {.workers = 2, .prefetch = 2}};
  Index most = 0;
  Index total = 0;
  while (loader.epoch() == 0) {
    for (const auto& [numbers] : loader.continue_epoch()) {
      most = std::max<Index>(most, Tallied::alive);
      for (const Index number : numbers.to_vector()) total += number;
      if (loader.state().batch % 50 == 0) break;
    }
  }
  CHECK(total == 4999 * 5000 / 2);
  CHECK(most < 100 + 7 * 10);
  CHECK(stream.opened == 2);  // once to count
}

TEST_CASE("a stream that fails or changes stops the loop at the batch concerned, which is tried again", "[threads]") {
  CountingStream stream{9};
  data::DataLoader loader{stream, data::StreamSampler{2}, {.workers = 2}};
  std::vector<Index> seen;
  const auto run = [&] {
    for (const auto& batch : loader.continue_epoch())
      seen.insert(seen.end(), batch.indices().begin(), batch.indices().end());
  };
  stream.unreadable = 5;
  CHECK_THROWS_WITH(run(), Equals("the disk failed"));
  CHECK(seen.size() == 4);
  stream.unreadable = -1;
  run();
  CHECK(seen == data::InOrder{9}.order({}).indices);
  stream.count = 7;
  CHECK_THROWS_WITH(run(), ContainsSubstring("had 9 records, but now has 7"));
  stream.count = 10;
  CHECK_THROWS_WITH(run(), ContainsSubstring("had 9 records, but now has more"));
  stream.count = 0;
  CHECK_THROWS_WITH(data::DataLoader(stream, data::StreamSampler{2}), ContainsSubstring("the stream is empty"));
}
