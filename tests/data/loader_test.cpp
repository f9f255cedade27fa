#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <ranges>
#include <sampan/data/loader.hpp>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "support/catch.hpp"

using namespace sampan;

namespace {

/// Sample i is i and a random number.
struct NoisyCount {
  Index count;
  Index size() const { return count; }
  std::pair<Index, Tensor<Shape<>>> operator[](Index index) const { return {index, Tensor<Shape<>>::rand()}; }
};

/// Sample i is i.
struct WatchedCount {
  Index size() const { return 40; }
  Index operator[](Index index) const {
    ++reads;
    if (index == broken) throw std::out_of_range("the file is cut short");
    return index;
  }

  Index broken = -1;
  mutable std::atomic<int> reads = 0;
};

using NoisyBatch = std::pair<std::vector<Index>, std::vector<float>>;

template <class Loader>
std::vector<NoisyBatch> noisy_batches_until(Loader& loader, Index epoch,
                                            std::vector<data::LoaderState>* states = nullptr) {
  std::vector<NoisyBatch> batches;
  while (loader.epoch() < epoch) {
    for (auto [index, noise] : loader) {
      batches.emplace_back(index.to_vector(), noise.to_vector());
      if (states != nullptr) states->push_back(loader.state());
    }
  }
  return batches;
}

auto noisy_loader(Index size, Index batch_size, const data::LoaderOptions& options = {},
                  data::LastBatch last = data::LastBatch::normal) {
  return data::DataLoader{NoisyCount{size}, data::BatchSampler{data::Shuffle{size}, batch_size, last}, options};
}

template <class Range>
std::vector<Index> first_indices(Range&& range) {
  std::vector<Index> firsts;
  for (const auto& batch : range) firsts.push_back(batch.indices()[0]);
  return firsts;
}

}  // namespace

TEST_CASE("Each epoch has each sample once, and neither workers nor a resume change anything", "[threads]") {
  const int trial = GENERATE(range(0, 40));
  const auto pick = [&](Index what, unsigned choices) {
    return static_cast<int>(detail::random_word({.seed = 11}, trial, what) % choices);
  };
  const Index size = 1 + pick(0, 40);
  const Index batch_size = 1 + pick(1, 9);
  const bool drop = pick(2, 2) == 0 && batch_size <= size;
  const auto last = drop ? data::LastBatch::drop : data::LastBatch::normal;
  const data::LoaderOptions threaded{.workers = 1 + pick(3, 4), .prefetch = 1 + pick(4, 3), .seed = trial};
  CAPTURE(trial, size, batch_size, drop, threaded.workers, threaded.prefetch);

  auto plain = noisy_loader(size, batch_size, {.seed = trial}, last);
  const std::vector<NoisyBatch> expected = noisy_batches_until(plain, 3);
  REQUIRE(plain.size() == (drop ? size : size + batch_size - 1) / batch_size);
  REQUIRE(std::ssize(expected) == 3 * plain.size());
  for (auto batch = expected.begin(); batch != expected.end();) {
    std::vector<int> seen(static_cast<std::size_t>(size));
    for (const auto end = batch + plain.size(); batch != end; ++batch) {
      for (const Index index : batch->first) ++seen.at(static_cast<std::size_t>(index));
    }
    CHECK(std::count(seen.begin(), seen.end(), 1) == size - (drop ? size % batch_size : 0));
  }

  auto loader = noisy_loader(size, batch_size, threaded, last);
  std::vector<data::LoaderState> states;
  REQUIRE(noisy_batches_until(loader, 3, &states) == expected);

  auto resumed = noisy_loader(size, batch_size, {.workers = pick(5, 3)}, last);
  auto rest = expected.begin();
  for (const data::LoaderState& state : states) {
    resumed.set_state(state);
    REQUIRE(noisy_batches_until(resumed, 3) == std::vector(++rest, expected.end()));
  }
}

TEST_CASE("Order and noise are new each epoch, and leave the shared random stream alone") {
  auto loader = noisy_loader(30, 30, {.seed = 1});
  const RandomState before = random_state();
  const std::vector<NoisyBatch> epochs = noisy_batches_until(loader, 2);
  CHECK(random_state() == before);
  CHECK(epochs[0].first != epochs[1].first);
  std::vector<float> noise = epochs[0].second;
  noise.insert(noise.end(), epochs[1].second.begin(), epochs[1].second.end());
  std::sort(noise.begin(), noise.end());
  CHECK(std::adjacent_find(noise.begin(), noise.end()) == noise.end());
}

TEST_CASE("A loader follows manual_seed unless it is given a seed") {
  const auto run = [](std::uint64_t seed, const data::LoaderOptions& options) {
    manual_seed(seed);
    auto loader = noisy_loader(20, 8, options);
    return noisy_batches_until(loader, 1);
  };
  CHECK(run(1, {}) == run(1, {}));
  CHECK(run(1, {}) != run(2, {}));
  CHECK(run(1, {.seed = 9}) == run(2, {.seed = 9}));
  CHECK(first_indices(noisy_loader(20, 1)) != first_indices(noisy_loader(20, 1)));
}

TEST_CASE("An lvalue data set is referenced, and an rvalue is owned") {
  std::vector<int> numbers{1, 2};
  data::DataLoader referring{numbers, data::BatchSampler{data::InOrder{2}, 2}};
  CHECK(&referring.dataset() == &numbers);

  struct MoveOnly {
    std::unique_ptr<int> value = std::make_unique<int>(5);
    static int size() { return 2; }
    int operator[](int index) { return *value + index; }  // NOLINT(readability-make-member-function-const)
  };
  data::DataLoader owning{MoveOnly{}, data::BatchSampler{data::InOrder{2}, 2}};
  auto moved = std::move(owning);
  CHECK(moved.begin()->get<0>().to_vector() == std::vector{5, 6});
  STATIC_REQUIRE(std::ranges::input_range<decltype(moved)>);
  STATIC_REQUIRE_FALSE(std::ranges::sized_range<decltype(moved)>);
}

TEST_CASE("After a loop is left early, the next can go on with the first batch not handed out", "[threads]") {
  const WatchedCount dataset;
  data::DataLoader loader{dataset, data::BatchSampler{data::InOrder{40}, 10}, {.workers = GENERATE(0, 2)}};
  const auto leave_at = [&](Index first) {
    for (const auto& batch : loader.continue_epoch()) {
      CHECK(loader.epoch() == 0);
      if (batch.indices()[0] == first) break;
    }
  };
  leave_at(10);
  CHECK(loader.state().batch == 2);
  static_cast<void>(loader.continue_epoch().begin());
  CHECK(loader.begin()->indices()[0] == 20);
  loader.rewind();
  CHECK(loader.begin()->indices()[0] == 0);
  leave_at(30);
  CHECK(loader.epoch() == 1);
  // Stepping past a batch does not consume the one after it.
  static_cast<void>(++loader.begin());
  CHECK(first_indices(loader.continue_epoch()) == std::vector<Index>{10, 20, 30});
}

TEST_CASE("Workers run a bounded way ahead, and end with the loop", "[threads]") {
  static std::atomic<int> threads_alive = 0;
  struct Census {
    Census() { ++threads_alive; }
    ~Census() { --threads_alive; }
  };
  struct Counted : WatchedCount {
    Index operator[](Index index) const {
      static thread_local const Census census;
      return WatchedCount::operator[](index);
    }
  };
  const Counted dataset;
  data::DataLoader loader{dataset, data::BatchSampler{data::InOrder{40}, 2}, {.workers = 2, .prefetch = 3}};
  for (const auto& batch : loader) {
    const Index allowed = batch.size() * (1 + 2 * 3);
    for (int wait = 0; wait < 20000 && dataset.reads < allowed; ++wait)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    CHECK(dataset.reads == allowed);
    CHECK(threads_alive > 0);
    break;
  }
  CHECK(threads_alive == 0);
}

TEST_CASE("A data set's exception arrives in its turn, with the sample's index", "[threads]") {
  WatchedCount dataset{.broken = 25};
  data::DataLoader loader{dataset, data::BatchSampler{data::InOrder{40}, 10}, {.workers = GENERATE(0, 3)}};
  try {
    first_indices(loader);
    FAIL("nothing was thrown");
  } catch (const data::SampleError& error) {
    CHECK(error.index() == 25);
    CHECK_THAT(error.what(), ContainsSubstring("sample 25: the file is cut short"));
    CHECK_THROWS_AS(std::rethrow_exception(error.cause()), std::out_of_range);
  }
  dataset.broken = -1;
  CHECK(first_indices(loader.continue_epoch()) == std::vector<Index>{20, 30});
}

TEST_CASE("A loader that could not work is refused when it is made") {
  CHECK_THROWS_WITH(noisy_loader(0, 4), ContainsSubstring("the data set is empty"));
  CHECK_THROWS_WITH(noisy_loader(3, 4, {}, data::LastBatch::drop),
                    ContainsSubstring("nothing of 3 samples in batches of 4"));
  CHECK_THROWS_WITH(noisy_loader(3, 1, {.workers = -1}), ContainsSubstring("workers must be 0 or more"));
  CHECK_THROWS_WITH(noisy_loader(3, 1, {.prefetch = 0}), ContainsSubstring("prefetch must be 1 or more"));
  CHECK_THROWS_WITH(data::DataLoader(NoisyCount{3}, data::BatchSampler{data::Shuffle{4}, 2}),
                    ContainsSubstring("asks for sample 3, but the data set has 3"));
  CHECK_THROWS_WITH(data::DataLoader(NoisyCount{3}, data::BatchSampler{data::Shuffle{0}, 2}),
                    ContainsSubstring("no batch"));
}

TEST_CASE("A loader refuses a second loop, a state that does not fit, and a data set that has shrunk") {
  std::vector<int> numbers(6);
  data::DataLoader loader{numbers, data::BatchSampler{data::InOrder{6}, 2}};
  for ([[maybe_unused]] const auto& batch : loader) {
    CHECK_THROWS_WITH(loader.begin(), ContainsSubstring("inside a loop"));
    CHECK_THROWS_WITH(loader.rewind(), ContainsSubstring("inside a loop"));
  }
  const data::LoaderState before = loader.state();
  CHECK_THROWS_WITH(loader.set_state({.batch = 3}), ContainsSubstring("after batch 3 of an epoch that has 3"));
  CHECK_THROWS_AS(loader.set_state({.epoch = -1}), ValueError);
  CHECK(loader.state() == before);
  numbers.pop_back();
  CHECK_THROWS_WITH(loader.begin(), ContainsSubstring("the data set has 5"));
}
