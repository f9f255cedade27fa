// What a loader does when the program says nothing: about fillers, a loop left early, seeds, and other data.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <sampan/data/adaptors.hpp>
#include <sampan/data/bucket_sampler.hpp>
#include <sampan/data/curriculum_sampler.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/data/poisson_sampler.hpp>
#include <sampan/data/weighted.hpp>
#include <sampan/metrics/classification.hpp>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/saved_state.hpp"

namespace sampan::test {
namespace {

using Reals = std::vector<double>;
using Order = std::vector<Index>;

/// Any batch sampler, so that the loader is compiled once.
struct AnyBatches {
  template <class Sampler>
  explicit AnyBatches(const Sampler& sampler)
      : batches([sampler](const data::Epoch& epoch) { return sampler.batches(epoch); }),
        batch_size([sampler] { return sampler.batch_size(); }) {}

  std::function<std::vector<data::Selection>(const data::Epoch&)> batches;
  std::function<Index()> batch_size;
};

struct RealStream {
  struct Reader {
    std::optional<double> next() { return read < values->size() ? std::optional((*values)[read++]) : std::nullopt; }

    const Reals* values;
    std::size_t read = 0;
  };
  Reader open() const { return {&values}; }

  Reals values;
};

struct CountingSamples {
  static Index size() { return 8; }
  Index operator[](Index /*sample*/) { return ++readings; }
  void save_state(StateWriter& writer) const { writer.integer("readings", readings); }
  void load_state(StateReader& reader) {
    reader.on_commit([this, saved = reader.integer("readings")] { readings = saved; });
  }

  Index readings = 0;
};

Reals reals_up_to(Index size) {
  Reals values;
  while (std::ssize(values) < size) values.push_back(static_cast<double>(values.size()));
  return values;
}

auto loader_of(Reals values, const auto& sampler, const data::LoaderOptions& options = {}) {
  return data::DataLoader{std::move(values), AnyBatches(sampler), options};
}

auto in_fours(const auto& order) { return data::BatchSampler{order, 4}; }

auto shuffled_shard(const data::Shard& shard, const data::LoaderOptions& options = {}, Index batch_size = 4) {
  return loader_of(reals_up_to(24), data::BatchSampler{data::Distributed{data::Shuffle{24}, shard}, batch_size},
                   options);
}

Order order_of(auto&& loader) {
  Order all;
  for (const auto& batch : loader) all.insert(all.end(), batch.indices().begin(), batch.indices().end());
  return all;
}

Order shuffled_from(Index first, std::uint64_t seed) {
  const Order all = data::Shuffle{24}.order({seed, 0}).indices;
  return {all.begin() + first, all.end()};
}

/// Loads into one of `trainers` what one process saved.
void resume_among(Index trainers, detail::SavedState saved, auto& loader) {
  detail::StateLoad origin;
  detail::StateOrigin{.trainers = trainers}.add_to(origin);
  saved.values.merge(origin.values);
  restore_state(saved, loader);
}

}  // namespace

TEST_CASE("Unpacking never counts a filler, unless the loop says that it leaves them out itself") {
  // Of five samples only the first is right, and three of the four shards end with a filler.
  const Reals is_right{1, 0, 0, 0, 0};
  Reals real;
  Reals masked;
  int refusals = 0;
  for (Index rank = 0; rank < 4; ++rank) {
    for (const auto& batch : loader_of(is_right, in_fours(data::Distributed{data::InOrder{5}, {rank, 4}}))) {
      try {
        const auto& [values] = batch;
        CHECK(values.size() == batch.size() - batch.fillers());
      } catch (const ValueError& error) {
        CHECK_THAT(error.what(), ContainsSubstring("batch.real()") && ContainsSubstring("batch.with_fillers()"));
        ++refusals;
      }
      const auto& [own] = batch.real();
      for (const double value : own.to_vector()) real.push_back(value);
      const auto& [all] = batch.with_fillers();
      CHECK(all.size() == 2);
      for (Index i = 0; i < all.size(); ++i) {
        if (batch.mask().at(i)) masked.push_back(all.at(i));
      }
    }
  }
  CHECK(refusals == 3);
  CHECK(real == is_right);
  CHECK(masked == is_right);
}

TEST_CASE("The first release's recipe for metrics is refused with the line that keeps its numbers") {
  // Only the first sample is right, and it is the filler too.
  const auto classify = [](double i) {
    return std::pair(Tensor<Shape<2>>(std::vector{1.F, 0.F}), Index{i == 0 ? 0 : 1});
  };
  data::DataLoader loader{data::Mapped{reals_up_to(5), classify},
                          data::BatchSampler{data::InOrder{5}, 2, data::LastBatch::fill}};
  const auto accuracy_with = [&](const auto& unpacked) {
    metrics::Accuracy accuracy;
    for (const auto& batch : loader) {
      const auto& [x, y] = unpacked(batch);
      accuracy.update(x, y, batch.fillers());
    }
    return accuracy.value();
  };
  CHECK_THROWS_WITH(accuracy_with(std::identity{}), ContainsSubstring("`auto [x, y] = batch.with_fillers();`"));
  CHECK(accuracy_with([](const auto& batch) { return batch.with_fillers(); }) == 0.2);
}

TEST_CASE("A PostProcess gets the fillers' rows, and the loop is still kept from them") {
  const data::PostProcess same{[](const auto& batch) { return batch.template get<0>(); }};
  data::DataLoader loader{reals_up_to(3), data::BatchSampler{data::InOrder{3}, 4, data::LastBatch::fill}, {}, same};
  const auto batch = *loader.begin();
  CHECK_THROWS_AS(batch.get<0>(), ValueError);
  CHECK_THROWS_AS(batch.slice(2, 4).fields(), ValueError);
  CHECK(batch.with_fillers().get<0>().to_vector() == Reals{0, 1, 2, 0});
}

TEST_CASE("A loop over a loader that was left in mid-epoch must be told where to start") {
  const auto make = [] { return loader_of(reals_up_to(8), in_fours(data::InOrder{8})); };
  const Order whole{0, 1, 2, 3, 4, 5, 6, 7};
  auto loader = make();
  CHECK(loader.begin()->size() == 4);
  CHECK_THROWS_WITH(order_of(loader), ContainsSubstring("after 1 of the epoch's 2 batches") &&
                                          ContainsSubstring("rewind()") && ContainsSubstring("continue_epoch()"));
  Index seen = 0;
  loader.for_whole_epoch([&](const auto& batch) { seen += batch.size(); });
  CHECK(seen == 8);
  CHECK_THROWS_AS(order_of(loader), ValueError);

  auto restored = make();
  copy_state(loader, restored);
  CHECK(order_of(restored) == Order{4, 5, 6, 7});
  CHECK(order_of(restored) == whole);

  loader.rewind();
  CHECK(order_of(loader) == whole);
  // Leaving is asked about each time, but not at the epoch's end.
  CHECK(loader.begin()->size() == 4);
  CHECK_THROWS_AS(order_of(loader), ValueError);
  CHECK(loader.continue_epoch().begin()->indices()[0] == 4);
  CHECK(order_of(loader) == whole);
}

TEST_CASE("A single rank's order follows the seed that the program states") {
  const data::CurriculumSampler curriculum{24, {}, {.micro_batch = 4}};
  const std::vector<std::function<Order(const data::LoaderOptions&)>> kinds{
      [](const auto& options) { return order_of(shuffled_shard({}, options)); },
      [&](const auto& options) { return order_of(loader_of(reals_up_to(24), curriculum, options)); },
      [](const auto& options) {
        const data::StreamSampler sampler{4, {.shuffle_buffer = 24, .shard = data::Shard{}}};
        return order_of(data::DataLoader{RealStream{reals_up_to(24)}, sampler, options});
      }};
  for (const auto& order : kinds) {
    const auto seeded = [&](std::uint64_t seed, const data::LoaderOptions& options = {}) {
      const detail::PrivateRandom random({.seed = seed});
      return order(options);
    };
    CHECK(seeded(1) == seeded(1));
    CHECK(seeded(1) != seeded(2));
    CHECK(seeded(1, {.seed = 5}) != seeded(1, {.seed = 6}));
    CHECK(seeded(1, {.seed = 5}) == seeded(2, {.seed = 5}));
  }
}

TEST_CASE("Ranks that are seeded apart deal out one order, or are refused") {
  Order all;
  for (Index rank = 0; rank < 2; ++rank) {
    const detail::PrivateRandom random({.seed = static_cast<std::uint64_t>(7 + rank)});
    const data::Shard unseeded{rank, 2};
    const auto names_the_line = ContainsSubstring("job.shard(seed)");
    CHECK_THROWS_WITH(shuffled_shard(unseeded), names_the_line);
    CHECK_THROWS_WITH(loader_of(reals_up_to(24), data::CurriculumSampler{24, {}, {}, unseeded}), names_the_line);
    CHECK_THROWS_WITH(data::DataLoader(RealStream{reals_up_to(24)}, data::StreamSampler{4, {8, {}, unseeded}}),
                      names_the_line);
    CHECK(order_of(loader_of(reals_up_to(4), in_fours(data::Distributed{data::InOrder{4}, unseeded}))) ==
          Order{rank, rank + 2});
    for (const Index sample : order_of(shuffled_shard({.rank = rank, .ranks = 2, .seed = 3}))) all.push_back(sample);
  }
  CHECK(std::ranges::is_permutation(all, shuffled_from(0, 3)));
  CHECK(all[12] == shuffled_from(0, 3)[1]);

  const detail::PrivateRandom unseeded({});
  CHECK(order_of(shuffled_shard({1, 2}))[0] == shuffled_from(0, 0)[1]);
  CHECK_THROWS_AS(shuffled_shard({1, 2}, {.seed = 1}), ValueError);
}

TEST_CASE("The trainers of a job deal out the order of rank 0's seed, and resume one that had another") {
  for (Index rank = 0; rank < 2; ++rank) {
    const auto own = static_cast<std::uint64_t>(7 + rank);
    const detail::PrivateRandom random({.seed = own});
    const data::Shard of_job{.rank = rank, .ranks = 2, .job_seeds = {own, 7}};
    CHECK(order_of(shuffled_shard(of_job))[0] == shuffled_from(rank, 7)[0]);
    CHECK_THROWS_WITH(shuffled_shard(of_job, {.seed = 3}), ContainsSubstring("job.shard(seed)"));
    auto resumed = shuffled_shard(of_job);
    copy_state(shuffled_shard({.rank = rank, .ranks = 2, .seed = 0}), resumed);
    CHECK(order_of(resumed)[0] == shuffled_from(rank, 0)[0]);
  }
}

TEST_CASE("A restored shard keeps its order") {
  const detail::PrivateRandom unseeded({});
  const auto saved_after_a_batch = [](auto loader) {
    static_cast<void>(*loader.begin());
    return snapshot_state(loader);
  };
  const detail::SavedState saved = saved_after_a_batch(shuffled_shard({}, {.seed = 5}));
  auto loader = shuffled_shard({}, {.seed = 6});
  restore_state(saved, loader);
  CHECK(order_of(loader) == shuffled_from(4, 5));
  CHECK(order_of(loader) == data::Shuffle{24}.order({5, 1}).indices);

  auto second_of_two = shuffled_shard({1, 2}, {}, 2);
  resume_among(2, saved, second_of_two);
  CHECK(order_of(second_of_two)[0] == shuffled_from(5, 5)[0]);
  auto otherwise_seeded = shuffled_shard({.rank = 1, .ranks = 2, .seed = 6}, {}, 2);
  CHECK_THROWS_WITH(resume_among(2, saved, otherwise_seeded), ContainsSubstring("job.shard(5U)"));

  // Release 0.1.0 gave such a shard the seed 0, and saved neither that nor a digest.
  detail::SavedState released = saved_after_a_batch(shuffled_shard({.seed = 0}, {.seed = 5}));
  for (const char* name : {"order_seed", "data_hash", "data_sum"}) released.values.erase(name);
  restore_state(released, loader);
  CHECK(order_of(loader) == shuffled_from(4, 0));
}

TEST_CASE("A resume refuses other data of the same size, but not another rounding") {
  const Reals values = reals_up_to(300);
  Reals one_changed = values;
  one_changed[200] += 1;
  Reals swapped = values;
  std::swap(swapped[3], swapped[4]);
  Reals rounded = values;
  for (double& value : rounded) value *= 1 + 1e-7;

  const auto check = [&](const auto& make) {
    const detail::SavedState saved = snapshot_state(make(values, {}));
    const auto resume = [&](const Reals& others, const data::LoaderOptions& options = {}) {
      auto loader = make(others, options);
      restore_state(saved, loader);
    };
    CHECK_THROWS_WITH(resume(one_changed), ContainsSubstring("other samples") && ContainsSubstring("check_data"));
    CHECK_THROWS_AS(resume(swapped), IoError);
    CHECK_NOTHROW(resume(rounded));
    CHECK_NOTHROW(resume(swapped, {.check_data = false}));
  };
  check([](const Reals& all, const data::LoaderOptions& options) {
    return loader_of(all, in_fours(data::Shuffle{300}), options);
  });
  check([](const Reals& all, const data::LoaderOptions& options) {
    return data::DataLoader{RealStream{all}, data::StreamSampler{4}, options};
  });

  const auto private_state = [](const Reals& all) {
    return snapshot_state(loader_of(all, data::PoissonSampler{300, 300, {.seed = 1}}, {.seed = 1})).values;
  };
  CHECK((private_state(values) == private_state(one_changed)));
}

TEST_CASE("A resume takes samples that the user's own generator changes, and tells other labels") {
  const auto make = [](const std::function<Index(double)>& label) {
    return data::DataLoader{data::Mapped{reals_up_to(8), label}, in_fours(data::InOrder{8})};
  };
  Index readings = 0;
  auto changing = make([&](double /*value*/) { return ++readings; });
  CHECK_NOTHROW(copy_state(changing, changing));
  auto relabelled = make([](double value) { return value == 5 ? 1 : 0; });
  CHECK_THROWS_AS(copy_state(make([](double /*value*/) { return 0; }), relabelled), IoError);
}

TEST_CASE("A data set with a state of its own is not read by a save or a load") {
  CountingSamples samples;
  data::DataLoader loader{samples, in_fours(data::InOrder{8})};
  copy_state(loader, loader);
  CHECK(samples.readings == 0);
}

TEST_CASE("The digest of a loader's samples is that which saved checkpoints hold") {
  const detail::SavedState saved = snapshot_state(loader_of(reals_up_to(8), in_fours(data::InOrder{8})));
  CHECK(std::get<std::int64_t>(saved.values.at("data_hash")) == -9173785416649254927);
  CHECK(std::abs(std::get<double>(saved.values.at("data_sum")) + 7.2632258777) < 1e-9);
}

TEST_CASE("A sampler refuses a data set that it was not made for") {
  const Reals samples(100);
  const data::Weighted by_class{Reals{1.0 / 90, 1.0 / 10}, {.count = 100}};
  CHECK_THROWS_WITH(data::DataLoader(samples, in_fours(data::Distributed{by_class, {}})),
                    ContainsSubstring("it has 2 weights") && ContainsSubstring("class_weights[label[i]]"));
  const auto check_for_100 = [](const auto& sampler) { detail::check_sampler(sampler, 100); };
  CHECK_THROWS_WITH(check_for_100(data::BucketSampler{by_class, samples, 4}), ContainsSubstring("2 weights"));
  CHECK_THROWS_WITH(check_for_100(data::BucketSampler{data::InOrder{100}, Reals(120), 4}),
                    ContainsSubstring("120 lengths"));
  CHECK_THROWS_WITH(check_for_100(data::PoissonSampler{10, 2}), ContainsSubstring("made for 10 samples"));
  CHECK_THROWS_WITH(check_for_100(data::CurriculumSampler{10, {}, {}}), ContainsSubstring("made for 10 samples"));
  CHECK_THROWS_WITH(data::BucketSampler(data::InOrder{2}, Reals{1, NAN}, 4), ContainsSubstring("sample 1 is nan"));
}

TEST_CASE("Padding must fit the items, and be the same throughout a batch") {
  const auto padded_with = [](Reals values) {
    const auto pad = [](double value) { return data::Padded{std::vector<std::uint8_t>{1}, {2, value}}; };
    data::DataLoader loader{data::Mapped{std::move(values), pad}, in_fours(data::InOrder{2})};
    return loader.begin()->get<0>().to_vector();
  };
  CHECK(padded_with({255, 255}) == std::vector<std::uint8_t>{1, 255, 1, 255});
  CHECK_THROWS_WITH(padded_with({-1, -1}), ContainsSubstring("-1 does not fit"));
  CHECK_THROWS_WITH(padded_with({0, 1}), ContainsSubstring("another length or value"));
}

}  // namespace sampan::test
