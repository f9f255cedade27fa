#include <algorithm>
#include <functional>
#include <sampan/data/loader.hpp>
#include <sampan/data/poisson_sampler.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/saved_state.hpp"

namespace sampan::data {
namespace {

std::vector<std::vector<Index>> members_in_epoch(const PoissonSampler& sampler, Index epoch = 0) {
  std::vector<std::vector<Index>> members;
  for (const Selection& batch : sampler.batches({.number = epoch})) members.push_back(batch.indices);
  return members;
}

struct RandomlyShifted {
  static Index size() { return 6; }
  Tensor<Shape<1>> operator[](Index /*index*/) const { return Tensor<Shape<1>>::rand(); }
};

}  // namespace

TEST_CASE("each sample joins a Poisson batch independently") {
  const PoissonSampler sampler(4, 1, {.seed = 1});
  // How often each subset is drawn, and how often two batches in a row hold the first sample.
  std::vector<double> counts(16);
  double repeats = 0;
  unsigned previous = 0;
  constexpr double batches = 20000;
  for (Index epoch = 0; epoch < 5000; ++epoch) {
    for (const std::vector<Index>& batch : members_in_epoch(sampler, epoch)) {
      unsigned subset = 0;
      for (const Index index : batch) subset += 1U << index;
      ++counts.at(subset);
      repeats += subset & previous & 1U;
      previous = subset;
    }
  }
  double chi_square = 0;
  for (unsigned subset = 0; subset < 16; ++subset) {
    double expected = batches;
    for (unsigned index = 0; index < 4; ++index) expected *= (subset >> index & 1U) != 0 ? 0.25 : 0.75;
    chi_square += (counts[subset] - expected) * (counts[subset] - expected) / expected;
  }
  CHECK(chi_square < 37.7);  // exceeded one time in a thousand, with 15 degrees of freedom
  CHECK(repeats / batches == Approx(1.0 / 16).margin(0.008));
}

TEST_CASE("a Poisson epoch is numbered, sorted and about as long as the data") {
  const PoissonSampler sampler(100000, 300, {.seed = 2});
  const std::vector<Selection> batches = sampler.batches({.number = 2});
  REQUIRE(batches.size() == 334);
  Index total = 0;
  Index number = 668;
  for (const Selection& batch : batches) {
    REQUIRE(batch.poisson == PoissonDraw{100000, 0.003, batches[0].poisson->series, number++});
    REQUIRE(std::adjacent_find(batch.indices.begin(), batch.indices.end(), std::greater_equal<>{}) ==
            batch.indices.end());
    REQUIRE(batch.indices.back() < 100000);
    total += batch.size();
  }
  CHECK(static_cast<double>(total) == Approx(100200).margin(1300));
  CHECK(members_in_epoch(PoissonSampler(3, 3)) == std::vector<std::vector<Index>>{{0, 1, 2}});

  CHECK_THROWS_AS(PoissonSampler(0, 1), ValueError);
  CHECK_THROWS_AS(PoissonSampler(3, 0), ValueError);
  CHECK_THROWS_WITH(PoissonSampler(3, 4), ContainsSubstring("at most the 3 samples"));
}

TEST_CASE("Poisson batches are secret, also from a checkpoint, unless there is a seed") {
  PoissonSampler secret(100, 10);
  PoissonSampler seeded(100, 10, {.seed = 3});
  const auto first = members_in_epoch(secret);
  CHECK(members_in_epoch(secret) == first);
  CHECK(members_in_epoch(secret, 1) != first);
  CHECK(members_in_epoch(PoissonSampler(100, 10)) != first);
  test::copy_state(secret, secret);
  CHECK(members_in_epoch(secret) != first);

  test::copy_state(secret, seeded);
  CHECK(members_in_epoch(seeded) == members_in_epoch(PoissonSampler(100, 10, {.seed = 3})));
  CHECK(members_in_epoch(seeded) != members_in_epoch(PoissonSampler(100, 10, {.seed = 4})));
  CHECK_THROWS_AS(test::copy_state(PoissonSampler(99, 10), seeded), IoError);
}

TEST_CASE("a loader hands out Poisson batches, empty ones too, and keeps their augmentation secret") {
  DataLoader loader{RandomlyShifted{}, PoissonSampler(6, 1, {.seed = 5})};
  int empty = 0;
  while (loader.epoch() < 3) {
    for (const auto& batch : loader) {
      CHECK(batch.poisson()->samples == 6);
      CHECK(batch.get<0>().dims() == Dims{batch.size(), 1});
      empty += static_cast<int>(batch.size() == 0);
    }
  }
  CHECK(empty > 0);

  DataLoader one{RandomlyShifted{}, PoissonSampler(6, 6), {.seed = 1}};
  DataLoader other{RandomlyShifted{}, PoissonSampler(6, 6), {.seed = 1}};
  const bool same_state = test::snapshot_state(one).values == test::snapshot_state(other).values;
  CHECK(same_state);
  CHECK(one.begin()->get<0>().to_vector() != other.begin()->get<0>().to_vector());
}

}  // namespace sampan::data
