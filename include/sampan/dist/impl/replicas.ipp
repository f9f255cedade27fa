// The bodies of dist/replicas.hpp.
#pragma once

#include <sampan/dist/replicas.hpp>

namespace sampan::detail {

SAMPAN_BODY void ReplicaLosses::add(const Value& loss, const Array& weight, const LossTerms& terms) {
  if (!terms.is_linear()) refuse_nonlinear_loss("Replicas");
  std::vector<Term>& own = replicas_.emplace_back(1, Term{loss, 1, loss_weight_on_host(weight), 0});
  for (const LossTerm& term : terms.list()) {
    own.push_back({term.value, term.factor, loss_weight_on_host(term.weight), loss_weight_on_host(term.base)});
  }
  if (own.size() != replicas_.front().size())
    refuse_loss_terms("Replicas", "their number differs between the replicas");
  weights_.resize(own.size());
  bases_.resize(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    weights_[i] += own[i].weight;
    bases_[i] += own[i].base;
  }
}

SAMPAN_BODY std::vector<ReplicaLosses::Piece> ReplicaLosses::pieces_of(int replica) const {
  const auto share = [](double part, double whole) { return part == 0 ? 0 : part / whole; };
  const std::vector<Term>& own = replicas_[static_cast<std::size_t>(replica)];
  std::vector<Piece> pieces;
  pieces.reserve(own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    // A term is already in the sum that it was added to, with that one's share.
    const double missing = share(own[i].weight, weights_[i]) - share(own[i].base, bases_[i]);
    pieces.push_back({own[i].value, own[i].factor * missing});
  }
  return pieces;
}

}  // namespace sampan::detail

namespace sampan::dist {

SAMPAN_BODY Index replicas_from_environment() {
  const char* const variable = std::getenv("CPU_NUM");  // NOLINT(concurrency-mt-unsafe)
  std::string_view given = variable != nullptr ? variable : "";
  given.remove_prefix(std::min(given.size(), given.find_first_not_of(" \t\r")));
  given = given.substr(0, given.find_last_not_of(" \t\r") + 1);
  if (given.empty()) return 1;
  Index count = 0;
  const char* const end = given.data() + given.size();
  if (std::from_chars(given.data(), end, count).ptr != end || count < 1 || count > detail::most_replicas) {
    detail::fail<ValueError>("CPU_NUM must be a whole number from 1 to ", detail::most_replicas, ", but it is '", given,
                             "'");
  }
  return count;
}

}  // namespace sampan::dist
