#include <algorithm>
#include <cmath>
#include <numeric>
#include <sampan/metrics/classification.hpp>
#include <sampan/metrics/ranking.hpp>
#include <sampan/metrics/regression.hpp>
#include <sampan/metrics/spearman.hpp>
#include <string>
#include <vector>

#include "support/kernel_check.hpp"

using namespace sampan;

namespace {

using Reals = std::vector<double>;

struct PairCounts {
  double right = 0;
  double wrong = 0;
  double tied = 0;
};

PairCounts count_every_pair(const Reals& scores, const Reals& labels) {
  PairCounts counts;
  for (std::size_t a = 0; a < scores.size(); ++a) {
    for (std::size_t b = 0; b < scores.size(); ++b) {
      if (labels[a] <= labels[b]) continue;
      ++(scores[a] > scores[b] ? counts.right : scores[a] < scores[b] ? counts.wrong : counts.tied);
    }
  }
  return counts;
}

/// Average precision and reciprocal rank by their definitions, over every order that the scores allow.
metrics::RankingScores by_every_order(const Reals& scores, const Reals& labels) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  metrics::RankingScores sums;
  double orders = 0;
  do {
    if (!std::ranges::is_sorted(order, std::greater{}, [&](std::size_t i) { return scores[i]; })) continue;
    ++orders;
    double found = 0;
    double precision = 0;
    double place = 0;
    for (const std::size_t i : order) {
      ++place;
      if (labels[i] == 0) continue;
      if (++found == 1) sums.mrr += 1 / place;
      precision += found / place;
    }
    sums.map += precision / found;
  } while (std::next_permutation(order.begin(), order.end()));
  return {0, sums.map / orders, sums.mrr / orders};
}

}  // namespace

TEST_CASE("accuracy counts scores or classes, and leaves out fillers and ignored labels") {
  const Tensor<Shape<dyn, 3>> scores{{1, 5, 2}, {3, 3, 0}, {0, 1, 2}, {9, 0, 0}, {9, 0, 0}};
  const std::vector labels{1, 1, 0, -100, 0};
  metrics::Accuracy best;
  CHECK(std::isnan(best.value()));
  best.update(scores, labels, 1);
  CHECK(best.value() == Approx(1.0 / 3));
  metrics::Accuracy two({.top_k = 2});
  two.update(scores, labels);
  CHECK(two.value() == 0.75);
  best.update(std::vector{true, false}, Tensor<Shape<2, 1>>{1, 1});
  metrics::Accuracy other;
  other.update(Reals{1, 2, 3, 4}, Reals{1, 2, 3, 0});
  best.merge(other);
  CHECK(best.value() == Approx(5.0 / 9));
  CHECK_THROWS_WITH(best.update(scores, std::vector{0, 0, 0, 0, 3}), ContainsSubstring("must be in [0, 3)"));
  CHECK_THROWS_WITH(best.update(scores, std::vector{0}), ContainsSubstring("cannot compare [5, 3] with [1]"));
  CHECK_THROWS_WITH(best.update(Reals{0.7}, Reals{1}), ContainsSubstring("0.7 is no class"));
  CHECK_THROWS_WITH(two.update(Reals{1}, Reals{1}), ContainsSubstring("top_k needs a score"));
  CHECK(best.count() == 9);
}

TEST_CASE("AUC is the share of rightly ordered pairs, however the samples arrive") {
  test::Seeded seeded(1);
  for (int trial = 0; trial < 20; ++trial) {
    const Reals scores = seeded.integers<double>(30, -3, 3);
    const Reals labels = seeded.integers<double>(30, 0, 1);
    metrics::Auc auc;
    metrics::Auc rest;
    auc.update(scores, labels, 12);
    rest.update(std::span(scores).last(12), std::span(labels).last(12));
    auc.merge(rest);
    const PairCounts pairs = count_every_pair(scores, labels);
    CHECK_THAT(auc.value(),
               WithinAbs((pairs.right + pairs.tied / 2) / (pairs.right + pairs.wrong + pairs.tied), 1e-14));
  }
  metrics::Auc one_sided;
  one_sided.update(Reals{1, 2}, Reals{1, 1});
  CHECK(std::isnan(one_sided.value()));
  CHECK_THROWS_WITH(one_sided.update(Reals{1, NAN}, Reals{1, 0}), ContainsSubstring("element 1 of [2] is NaN"));
}

TEST_CASE("MAP, MRR and the order ratio follow their definitions, ties included") {
  test::Seeded seeded(2);
  metrics::Ranking ranking;
  metrics::RankingScores sums;
  PairCounts pairs;
  for (int query = 0; query < 60; ++query) {
    const Index size = seeded.integer(1, 6);
    const Reals scores = seeded.integers<double>(size, 0, 3);
    const Reals labels = seeded.integers<double>(size, 0, 2);
    // One query's candidates can arrive apart, and under either kind of name.
    ranking.update(scores, labels, std::vector(scores.size(), query), 1);
    metrics::Ranking other;
    other.update(Reals{scores.back()}, Reals{labels.back()}, std::vector{std::to_string(query)});
    ranking.merge(other);
    pairs.right += count_every_pair(scores, labels).right;
    pairs.wrong += count_every_pair(scores, labels).wrong;
    if (std::ranges::min(labels) > 0 || std::ranges::max(labels) == 0) continue;
    sums.map += by_every_order(scores, labels).map;
    sums.mrr += by_every_order(scores, labels).mrr;
    ++sums.queries;
  }
  const metrics::RankingScores found = ranking.value();
  REQUIRE(found.queries == sums.queries);
  CHECK_THAT(found.map, WithinAbs(sums.map / static_cast<double>(sums.queries), 1e-12));
  CHECK_THAT(found.mrr, WithinAbs(sums.mrr / static_cast<double>(sums.queries), 1e-12));
  CHECK(found.order_ratio == pairs.right / pairs.wrong);

  metrics::Ranking perfect;
  CHECK(std::isnan(perfect.value().map));
  perfect.update(Reals{2, 1}, Reals{1, 0}, Tensor<Shape<2>, int>{7, 7});
  CHECK(std::isinf(perfect.value().order_ratio));
}

TEST_CASE("the order ratio of real-valued labels counts every pair") {
  test::Seeded seeded(3);
  Reals scores;
  Reals labels;
  for (int i = 0; i < 300; ++i) {
    scores.push_back(static_cast<double>(seeded.integer(0, 99)));
    labels.push_back(static_cast<double>(seeded.integer(-200, 200)) / 7);
  }
  metrics::Ranking ranking;
  ranking.update(scores, labels, std::vector<int>(scores.size()));
  const auto pairs = count_every_pair(scores, labels);
  CHECK(ranking.value().order_ratio == pairs.right / pairs.wrong);
}

TEST_CASE("Spearman's correlation is Pearson's of the mean ranks") {
  metrics::Spearman spearman;
  metrics::Spearman rest;
  CHECK(std::isnan(spearman.value()));
  spearman.update(Reals{1, 2, 99}, Reals{5, 6, 0}, 1);
  rest.update(Tensor<Shape<3, 1>>{{3}, {40}, {500}}, Reals{7, 8, 7});
  spearman.merge(rest);
  // The targets' ranks are 1, 2, 3.5, 5 and 3.5.
  CHECK_THAT(spearman.value(), WithinAbs(8 / std::sqrt(10 * 9.5), 1e-15));
  CHECK_THROWS_WITH(spearman.update(Reals{NAN}, Reals{1}), ContainsSubstring("is NaN"));
  CHECK(spearman.count() == 5);

  // Without ties it is 1 - 6 sum(d^2) / (n (n^2 - 1)). Multiplying by 37 permutes the numbers below 101.
  metrics::Spearman permuted;
  metrics::Spearman constant;
  double squares = 0;
  for (int i = 0; i < 101; ++i) {
    const double other = i * 37 % 101;
    permuted.update(Reals{std::exp(i)}, Reals{other - 50});
    constant.update(Reals{1}, Reals{other});
    squares += (i - other) * (i - other);
  }
  CHECK_THAT(permuted.value(), WithinAbs(1 - 6 * squares / (101 * (101 * 101 - 1)), 1e-14));
  CHECK(std::isnan(constant.value()));
}

TEST_CASE("accuracies of different top_k are not merged") {
  CHECK_THROWS_WITH(metrics::Accuracy({.top_k = 5}).merge(metrics::Accuracy()), ContainsSubstring("top_k of 1"));
}

TEST_CASE("regression errors match values worked out by hand, also far from zero") {
  for (const double offset : {0.0, 1e9}) {
    metrics::Regression errors;
    metrics::Regression rest;
    errors.update(Reals{offset + 1, offset + 3, 99}, Reals{offset + 1, offset + 2, 0}, 1);
    rest.update(Reals{offset + 1, offset + 6}, Reals{offset + 3, offset + 6});
    errors.merge(rest);
    CHECK_THAT(errors.value().rmse, WithinAbs(std::sqrt(5.0 / 4), 1e-12));
    CHECK(errors.value().mae == 0.75);
    CHECK_THAT(errors.value().r2, WithinAbs(1 - 5.0 / 14, 1e-7));
  }
  using Pairs = Tensor<Shape<dyn, 2>>;
  metrics::Regression outputs;
  CHECK(std::isnan(outputs.value().rmse));
  outputs.update(Pairs{{0, 5}, {3, 5}}, Pairs{{0, 5}, {4, 5}});
  CHECK(outputs.value().r2 == (1 - 1.0 / 8 + 1) / 2);
  CHECK_THROWS_WITH(outputs.update(Reals{1}, Reals{1}), ContainsSubstring("had 2 outputs, but these have 1"));
}
