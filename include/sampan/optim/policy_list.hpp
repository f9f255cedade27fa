// Checks a user's list of policies, and sorts those that work on elements into a Program.
#pragma once

#include <array>
#include <cstddef>
#include <sampan/optim/program.hpp>
#include <string_view>
#include <tuple>
#include <utility>

namespace sampan::detail {

template <class... Policies>
struct PolicyList {
  static constexpr std::array<optim::Stage, sizeof...(Policies)> stages{Policies::stage...};

  static constexpr int count(optim::Stage stage) { return ((Policies::stage == stage ? 1 : 0) + ... + 0); }
  static constexpr bool has(optim::Stage stage) { return count(stage) > 0; }

  static constexpr bool names_differ() {
    const std::array<std::string_view, sizeof...(Policies)> names{Policies::name...};
    for (std::size_t i = 0; i < names.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        if (names[i] == names[j]) return false;
      }
    }
    return true;
  }

  /// Where the policy stands that runs as number `rank` of those from `first` on.
  static constexpr std::size_t position(optim::Stage first, std::size_t rank = 0) {
    for (auto stage = static_cast<int>(first); stage <= static_cast<int>(optim::Stage::averager); ++stage) {
      for (std::size_t i = 0; i < stages.size(); ++i) {
        if (static_cast<int>(stages[i]) == stage && rank-- == 0) return i;
      }
    }
    return 0;
  }

  template <optim::Stage Wanted>
  static const auto& first_of(const Policies&... policies) {
    return std::get<position(Wanted)>(std::tie(policies...));
  }

  template <optim::Stage First, std::size_t Rank = 0>
  using Ranked = std::tuple_element_t<position(First, Rank), std::tuple<Policies...>>;

  template <std::size_t... Rank>
  static auto sorted(std::index_sequence<Rank...> /*ranks*/, const Policies&... policies) {
    using Sorted = Program<Ranked<optim::Stage::clip, Rank>...>;
    return Sorted{typename Sorted::All{std::get<position(optim::Stage::clip, Rank)>(std::tie(policies...))...}};
  }

  static auto program(const Policies&... policies) {
    return sorted(std::make_index_sequence<((Policies::stage >= optim::Stage::clip ? 1 : 0) + ... + 0)>{}, policies...);
  }
};

}  // namespace sampan::detail
