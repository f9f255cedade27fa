#include <sampan/dist/reduce.hpp>
#include <sampan/metrics/classification.hpp>
#include <sampan/metrics/ranking.hpp>
#include <sampan/metrics/regression.hpp>
#include <sampan/metrics/spearman.hpp>
#include <sampan/tensor/parameter.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/thread_job.hpp"

namespace sampan::test {
namespace {

struct ReducedMetrics {
  void update(int trial, int sample) {
    const auto pick = [&](int what, unsigned choices) {
      return detail::philox(trial, sample, what).words[0] % choices;
    };
    const std::vector<double> score{pick(0, 7) / 7.0};
    const std::vector<unsigned> label{pick(1, 3)};
    const std::vector<std::string> queries{"", "a", "\xff\xfe", std::string("a\0b", 3)};
    accuracy.update(std::vector{pick(2, 3)}, label);
    auc.update(score, label);
    ranking.update(score, label, std::vector{queries[pick(3, 4)]});
    regression.update(score, label);
    spearman.update(score, label);
  }

  metrics::Accuracy accuracy;
  metrics::Auc auc;
  metrics::Ranking ranking;
  metrics::Regression regression;
  metrics::Spearman spearman;
};

template <class Counts>
struct ReducedCounts {
  void merge(const ReducedCounts& other) {
    for (Index i = 0; i < 2; ++i) counts.mutable_data()[i] += other.counts.data()[i];
  }
  void save_state(StateWriter& writer) const { writer.tensor("counts", counts); }
  void load_state(StateReader& reader) { reader.tensor("counts", counts); }

  Counts counts;
};

}  // namespace

TEST_CASE("A reduced metric is that of one process on all the samples", "[threads]") {
  const int trial = GENERATE(range(0, 6));
  const Index ranks = 1 + trial % 4;
  const int samples = 40;
  ReducedMetrics whole;
  for (int sample = 0; sample < samples; ++sample) whole.update(trial, sample);

  std::vector<ReducedMetrics> found(ranks);
  const auto errors = ThreadJob::run(ranks, [&](ThreadJob& job) {
    ReducedMetrics own;
    for (int sample = 0; sample < samples; ++sample) {
      // Squares leave some ranks without a sample.
      if (sample * sample % ranks == job.rank()) own.update(trial, sample);
    }
    found[job.rank()] = {dist::reduce(job, own.accuracy), dist::reduce(job, own.auc), dist::reduce(job, own.ranking),
                         dist::reduce(job, own.regression), dist::reduce(job, own.spearman)};
  });
  REQUIRE(errors == std::vector<std::string>(ranks));
  for (const ReducedMetrics& each : found) {
    CHECK(each.accuracy.count() == samples);
    CHECK(each.accuracy.value() == whole.accuracy.value());
    CHECK(each.auc.value() == whole.auc.value());
    CHECK(each.spearman.value() == whole.spearman.value());
    CHECK(each.ranking.value().queries == whole.ranking.value().queries);
    CHECK(each.ranking.value().order_ratio == whole.ranking.value().order_ratio);
    CHECK(each.ranking.value().map == Approx(whole.ranking.value().map).epsilon(1e-12));
    CHECK(each.regression.value().mae == Approx(whole.regression.value().mae).epsilon(1e-12));
    CHECK(each.regression.value().r2 == Approx(whole.regression.value().r2).epsilon(1e-12));
    CHECK(each.regression.value().rmse == found.front().regression.value().rmse);
  }
}

TEST_CASE("reduce takes a type of the user's, and gives the rest of the trainers only as a part", "[threads]") {
  using Pair = Tensor<Shape<2>>;
  std::vector<std::vector<float>> totals(3);
  std::vector<std::vector<float>> kept(3);
  const auto errors = ThreadJob::run(3, [&](ThreadJob& job) {
    if (job.rank() == 0) return;
    const ReducedCounts<Buffer<Shape<2>>> own{Buffer<Shape<2>>(Pair{1.0F, static_cast<float>(job.rank())})};
    const auto [total, missing] = dist::reduce_partial(job, own);
    if (missing == std::vector<Index>{0}) totals[job.rank()] = total.counts.to_vector();
    kept[job.rank()] = own.counts.to_vector();
    static_cast<void>(dist::reduce(job, own));
  });
  for (const int rank : {1, 2}) CHECK_THAT(errors[rank], ContainsSubstring("trainer 0 has finished or been lost"));
  CHECK(totals == std::vector<std::vector<float>>{{}, {2, 3}, {2, 3}});
  CHECK(kept == std::vector<std::vector<float>>{{}, {1, 1}, {1, 2}});

  dist::LocalJob alone;
  CHECK_THROWS_WITH(dist::reduce(alone, ReducedCounts<Pair>{Pair{1.0F, 2.0F}}), ContainsSubstring("in a Buffer"));
}

TEST_CASE("reduce refuses other options and another call on every trainer", "[threads]") {
  for (const std::string& error : ThreadJob::run(2, [](ThreadJob& job) {
         static_cast<void>(dist::reduce(job, metrics::Accuracy({.top_k = 1 + job.rank()})));
       })) {
    CHECK_THAT(error, ContainsSubstring("top_k"));
  }
  const auto errors = ThreadJob::run(2, [](ThreadJob& job) {
    job.rank() == 0 ? static_cast<void>(dist::reduce(job, metrics::Auc())) : job.barrier();
  });
  CHECK_THAT(errors[0], ContainsSubstring("trainer 1 has made a different call"));
}

}  // namespace sampan::test
