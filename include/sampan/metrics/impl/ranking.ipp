// The bodies of metrics/ranking.hpp.
#pragma once

#include <sampan/metrics/ranking.hpp>

namespace sampan::metrics {

SAMPAN_BODY void Ranking::merge(const Ranking& other) {
  for (const auto& [name, candidates] : Groups(other.groups_)) {
    groups_[name].insert(groups_[name].end(), candidates.begin(), candidates.end());
  }
}

SAMPAN_BODY RankingScores Ranking::value() const {
  Totals totals;
  for (const auto& [name, candidates] : groups_) totals.add_query(candidates);
  const auto ratio = [](double part, double whole) {
    if (whole > 0) return part / whole;
    return part > 0 ? std::numeric_limits<double>::infinity() : detail::undefined_metric;
  };
  return {ratio(totals.right, totals.wrong), ratio(totals.precision, totals.queries),
          ratio(totals.reciprocal_rank, totals.queries), static_cast<Index>(totals.queries)};
}

SAMPAN_BODY void Ranking::save_state(StateWriter& writer) const {
  std::vector<std::int16_t> names;
  std::vector<double> numbers;
  double place = 0;
  for (const auto& [name, candidates] : groups_) {
    for (const char byte : name) names.push_back(static_cast<unsigned char>(byte));
    names.push_back(-1);
    for (const Candidate& each : candidates) numbers.insert(numbers.end(), {each.score, each.label, place});
    ++place;
  }
  detail::save_list(writer, "queries", names);
  detail::save_list(writer, "candidates", numbers);
}

SAMPAN_BODY void Ranking::load_state(StateReader& reader) {
  const detail::LoadedList<std::int16_t> names(reader, "queries");
  const detail::LoadedList<double> numbers(reader, "candidates");
  if (numbers.size() % 3 != 0)
    detail::fail<IoError>("Ranking: it has ", numbers.size(), " numbers, but needs 3 a candidate");
  reader.on_commit([this, names, numbers] { groups_ = restored(names.elements(), numbers.elements()); });
}

SAMPAN_BODY Ranking::Groups Ranking::restored(const std::vector<std::int16_t>& names,
                                              const std::vector<double>& numbers) {
  Groups groups;
  std::string name;
  std::size_t at = 0;
  for (const std::int16_t byte : names) {
    if (byte >= 0) {
      name += static_cast<char>(byte);
      continue;
    }
    const auto place = static_cast<double>(groups.size());
    std::vector<Candidate>& candidates = groups[name];
    for (; at < numbers.size() && numbers[at + 2] == place; at += 3)
      candidates.push_back({numbers[at], numbers[at + 1]});
    name.clear();
  }
  return groups;
}

SAMPAN_BODY void Ranking::Totals::add_query(std::vector<Candidate> candidates) {
  std::sort(candidates.begin(), candidates.end(), [](Candidate a, Candidate b) { return a.score > b.score; });
  const Index relevant = std::ranges::count_if(candidates, &Candidate::is_relevant);
  const bool is_mixed = relevant > 0 && relevant < std::ssize(candidates);
  LabelCounts labels_ahead(candidates);
  Index found = 0;
  for (auto first = candidates.begin(); first != candidates.end();) {
    const std::span ties(first,
                         std::find_if(first, candidates.end(), [&](Candidate c) { return c.score != first->score; }));
    count_pairs(ties, labels_ahead);
    const Index hits = std::ranges::count_if(ties, &Candidate::is_relevant);
    if (is_mixed && hits > 0) add_ties(first - candidates.begin(), std::ssize(ties), found, hits, relevant);
    found += hits;
    first += std::ssize(ties);
  }
  if (is_mixed) ++queries;
}

SAMPAN_BODY Ranking::LabelCounts::LabelCounts(std::span<const Candidate> candidates) {
  for (const Candidate& candidate : candidates) labels_.push_back(candidate.label);
  std::sort(labels_.begin(), labels_.end());
  labels_.erase(std::unique(labels_.begin(), labels_.end()), labels_.end());
  tree_.resize(labels_.size());
}

SAMPAN_BODY void Ranking::LabelCounts::add(double label) {
  for (std::size_t node = place_of(label); node < tree_.size(); node |= node + 1) ++tree_[node];
}

SAMPAN_BODY std::size_t Ranking::LabelCounts::place_of(double label) const {
  return static_cast<std::size_t>(std::lower_bound(labels_.begin(), labels_.end(), label) - labels_.begin());
}

SAMPAN_BODY Index Ranking::LabelCounts::before(std::size_t place) const {
  Index count = 0;
  for (std::size_t end = place; end > 0; end &= end - 1) count += tree_[end - 1];
  return count;
}

SAMPAN_BODY void Ranking::Totals::count_pairs(std::span<const Candidate> ties, LabelCounts& labels_ahead) {
  for (const Candidate& candidate : ties) {
    right += static_cast<double>(labels_ahead.above(candidate.label));
    wrong += static_cast<double>(labels_ahead.below(candidate.label));
  }
  for (const Candidate& candidate : ties) labels_ahead.add(candidate.label);
}

SAMPAN_BODY void Ranking::Totals::add_ties(Index ahead, Index size, Index found, Index hits, Index relevant) {
  const auto share = [](Index part, Index whole) { return static_cast<double>(part) / static_cast<double>(whole); };
  double none_yet = found == 0 ? 1 : 0;
  for (Index place = 0; place < size; ++place) {
    const double reciprocal = share(1, ahead + place + 1);
    const double others = place > 0 ? share(place * (hits - 1), size - 1) : 0;
    precision += share(hits, size * relevant) * (static_cast<double>(found + 1) + others) * reciprocal;
    const double first_here = none_yet * share(hits, size - place);
    reciprocal_rank += first_here * reciprocal;
    none_yet -= first_here;
  }
}

SAMPAN_BODY void Ranking::add(const detail::Observations& scores, const detail::Observations& labels,
                              const std::vector<std::string>& queries, Index fillers) {
  scores.require_like("Ranking", labels);
  if (std::ssize(queries) - fillers != std::ssize(scores.values)) {
    detail::fail<ShapeError>("Ranking: there are ", std::ssize(queries) - fillers, " queries for scores of ",
                             scores.dims);
  }
  scores.refuse_nan("Ranking");
  labels.refuse_nan("Ranking");
  for (std::size_t i = 0; i < scores.values.size(); ++i)
    groups_[queries[i]].push_back({scores.values[i], labels.values[i]});
}

}  // namespace sampan::metrics
