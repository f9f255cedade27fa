// How well scores order the candidates of each query.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <map>
#include <ranges>
#include <sampan/metrics/observations.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan::metrics {

/// A value that is not defined is NaN.
struct RankingScores {
  /// Pairs of one query with different labels: those in the right order over those in the wrong one. Equal scores count
  /// as neither. It is infinite if none is wrong.
  double order_ratio = 0;
  /// Mean average precision. It and `mrr` are over the queries with both a relevant and an irrelevant candidate, and
  /// over all orders of equal scores, so that the order of a file cannot flatter a model.
  double map = 0;
  double mrr = 0;     ///< mean reciprocal rank of the first relevant candidate
  Index queries = 0;  ///< how many those are
};

/// Keeps every score. A query's candidates can come in any order, and in any batches.
class Ranking {
 public:
  /// A higher label is better, and one above zero is relevant. `queries` names each sample's: by integers, in a tensor
  /// or a range, or by strings. The last `fillers` samples are left out.
  template <class Queries>
    requires AnyTensor<Queries> || std::ranges::input_range<Queries>
  void update(const Observed auto& scores, const Observed auto& labels, const Queries& queries, Index fillers = 0) {
    std::vector<std::string> names;
    if constexpr (AnyTensor<Queries>) {
      static_assert(Integer<detail::ElementOf<Queries>>, "queries are named by integers or strings");
      for (const auto query : queries.to_vector()) names.push_back(detail::text(query));
    } else {
      for (const auto& query : queries) names.push_back(detail::text(query));
    }
    add({"Ranking", scores, fillers}, {"Ranking", labels, fillers}, names, fillers);
  }

  void merge(const Ranking& other);
  RankingScores value() const;

  /// Each candidate is three numbers: its score, its label and the place of its query. Names need not be UTF-8, so they
  /// are bytes, each name with a -1 after it.
  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  struct Candidate {
    double score;
    double label;
    bool is_relevant() const { return label > 0; }
  };
  using Groups = std::map<std::string, std::vector<Candidate>>;

  static Groups restored(const std::vector<std::int16_t>& names, const std::vector<double>& numbers);

  /// A Fenwick tree over a query's distinct labels, which can be as many as its candidates.
  class LabelCounts {
   public:
    explicit LabelCounts(std::span<const Candidate> candidates);

    void add(double label);
    Index below(double label) const { return before(place_of(label)); }
    Index above(double label) const { return before(labels_.size()) - before(place_of(label) + 1); }

   private:
    std::size_t place_of(double label) const;
    Index before(std::size_t place) const;

    std::vector<double> labels_;
    std::vector<Index> tree_;
  };

  struct Totals {
    double right = 0;
    double wrong = 0;
    double precision = 0;
    double reciprocal_rank = 0;
    double queries = 0;

    void add_query(std::vector<Candidate> candidates);

    void count_pairs(std::span<const Candidate> ties, LabelCounts& labels_ahead);

    /// The expected terms of `size` equal scores with `hits` relevant ones, behind `ahead` candidates of which `found`
    /// are.
    void add_ties(Index ahead, Index size, Index found, Index hits, Index relevant);
  };

  void add(const detail::Observations& scores, const detail::Observations& labels,
           const std::vector<std::string>& queries, Index fillers);

  Groups groups_;
};

}  // namespace sampan::metrics

#if !defined(SAMPAN_COMPILED)
#include <sampan/metrics/impl/ranking.ipp>
#endif
