#include <cstdint>
#include <sampan/data/loader.hpp>
#include <sampan/data/tensor_dataset.hpp>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/saved_state.hpp"

namespace sampan::test {
namespace {

/// Sample i is i and a random number.
struct Jittered {
  Index count;
  Index size() const { return count; }
  Tensor<Shape<2>> operator[](Index index) const {
    return Tensor<Shape<2>>{static_cast<float>(index), Tensor<Shape<>>::rand().item()};
  }
};

/// Shuffles by a key of its own, which only its saved state can restore.
struct KeyedShuffle {
  data::Selection order(const data::Epoch& epoch) const {
    return data::Shuffle{12}.order({static_cast<std::uint64_t>(key), epoch.number});
  }
  void save_state(StateWriter& writer) const { writer.integer("key", key); }
  void load_state(StateReader& reader) {
    reader.on_commit([this, saved = reader.integer("key")] { key = saved; });
  }

  std::int64_t key;
};

struct WithEmptyBatches {
  static std::vector<data::Selection> batches(const data::Epoch& /*epoch*/) { return {{}, {{2, 0}}, {}}; }
};

using SeenBatches = std::vector<std::vector<float>>;

template <class Loader>
SeenBatches seen_until(Loader& loader, Index epoch, std::vector<detail::SavedState>* snapshots = nullptr) {
  SeenBatches seen;
  while (loader.epoch() < epoch) {
    for (auto [values] : loader) {
      seen.push_back(values.to_vector());
      if (snapshots != nullptr) snapshots->push_back(snapshot_state(loader));
    }
  }
  return seen;
}

template <class Loader>
void check_every_resume(Loader& unbroken, Loader& resumed) {
  std::vector<detail::SavedState> snapshots;
  const SeenBatches expected = seen_until(unbroken, 2, &snapshots);
  auto rest = expected.begin();
  for (const detail::SavedState& snapshot : snapshots) {
    restore_state(snapshot, resumed);
    REQUIRE(snapshot_state(resumed).values == snapshot.values);
    REQUIRE(seen_until(resumed, 2) == SeenBatches(++rest, expected.end()));
  }
}

auto jittered_loader(Index size, Index batch_size, const data::LoaderOptions& options = {},
                     data::LastBatch last = data::LastBatch::normal) {
  return data::DataLoader{Jittered{size}, data::BatchSampler{data::Shuffle{size}, batch_size, last}, options};
}

}  // namespace

TEST_CASE("A loader's saved state resumes at any batch, with any workers and whatever was prefetched", "[threads]") {
  const int trial = GENERATE(range(0, 20));
  const auto pick = [&](Index what, unsigned choices) {
    return static_cast<int>(detail::random_word({.seed = 12}, trial, what) % choices);
  };
  const Index size = 1 + pick(0, 30);
  const Index batch_size = 1 + pick(1, 9);
  CAPTURE(trial, size, batch_size);
  auto unbroken = jittered_loader(size, batch_size, {.workers = pick(2, 4), .prefetch = 3, .seed = ~0ULL - trial});
  auto resumed = jittered_loader(size, batch_size, {.workers = pick(3, 3), .seed = 0});
  check_every_resume(unbroken, resumed);
}

TEST_CASE("A loader saves its sampler's state") {
  data::DataLoader unbroken{Jittered{12}, data::BatchSampler{KeyedShuffle{1}, 5}, {.seed = 3}};
  // The same seed and epoch, so the batches that it has already planned look current.
  data::DataLoader resumed{Jittered{12}, data::BatchSampler{KeyedShuffle{2}, 5}, {.seed = 3}};
  check_every_resume(unbroken, resumed);
}

TEST_CASE("A loader refuses the state of one with other data or other batches") {
  auto saved = jittered_loader(10, 4);
  static_cast<void>(*saved.begin());
  const auto check_refused = [&](auto loader, const char* cause) {
    const data::LoaderState before = loader.state();
    CHECK_THROWS_WITH(copy_state(saved, loader), ContainsSubstring(cause));
    CHECK(loader.state() == before);
  };
  check_refused(jittered_loader(11, 4), "a data set of 10 samples, but this one has 11");
  check_refused(jittered_loader(10, 5), "a batch size of 4, but this one has 5");
  check_refused(jittered_loader(10, 4, {}, data::LastBatch::drop), "other batches");
  check_refused(data::DataLoader{Jittered{10}, data::BatchSampler{data::InOrder{10}, 4}}, "other batches");
  for ([[maybe_unused]] const auto& batch : saved.continue_epoch()) {
    CHECK_THROWS_WITH(copy_state(saved, saved), ContainsSubstring("inside a loop"));
  }
}

TEST_CASE("An empty batch has fields without rows") {
  const auto check_extents = [](auto dataset) {
    std::vector<Dims> extents;
    for (auto [values] : data::DataLoader{std::move(dataset), WithEmptyBatches{}}) extents.push_back(values.dims());
    CHECK(extents == std::vector<Dims>{{0, 2}, {2, 2}, {0, 2}});
  };
  check_extents(Jittered{3});
  check_extents(data::TensorDataset{Tensor<Shape<3, 2>>::ones()});
}

}  // namespace sampan::test
