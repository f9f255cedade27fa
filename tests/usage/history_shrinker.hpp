// Cutting a failing history down to what shows the failure.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "usage/history.hpp"

namespace sampan::test::history {

/// The event with one thing made plainer, in each way that there is.
inline std::vector<Event> plainer_events(const Event& event) {
  std::vector<Event> all(10, event);
  all[0].trainers = 1;
  all[1].replicas = 1;
  all[2].fault = Fault::none;
  all[3].by_backward = false;
  all[4].other_rate = false;
  all[5].inside = Inside::nothing;
  for (std::size_t bit = 0; bit < 4; ++bit) all[6 + bit].terms &= ~(1 << bit);
  std::erase(all, event);
  return all;
}

/// The histories that are one change shorter or plainer, the shortest first.
inline std::vector<History> smaller_histories(const History& whole) {
  std::vector<History> all;
  const auto size = std::ssize(whole.events);
  const auto without = [&](Index first, Index count) -> std::vector<Event>& {
    std::vector<Event>& events = all.emplace_back(whole).events;
    events.erase(events.begin() + first, events.begin() + first + count);
    return events;
  };
  for (Index count = size; count > 0; --count) {
    for (Index first = 0; first + count <= size; ++first) without(first, count);
  }
  // Two steps that are apart can only go together, if what matters is where a group of them closes.
  for (Index second = 2; second < size; ++second) {
    for (Index first = 0; first + 1 < second; ++first) {
      std::vector<Event>& events = without(second, 1);
      events.erase(events.begin() + first);
    }
  }
  if (whole.setup.merge_steps > 1) --all.emplace_back(whole).setup.merge_steps;
  if (whole.setup.lookahead_steps > 1) --all.emplace_back(whole).setup.lookahead_steps;
  if (whole.setup.lazy) all.emplace_back(whole).setup.lazy = false;
  if (whole.setup.warmup) all.emplace_back(whole).setup.warmup = false;
  for (const Event& plainer : plainer_events(whole.first)) all.emplace_back(whole).first = plainer;
  for (std::size_t i = 0; i < whole.events.size(); ++i) {
    for (const Event& plainer : plainer_events(whole.events[i])) all.emplace_back(whole).events[i] = plainer;
  }
  return all;
}

/// A history that still `fails`, while none of its smaller_histories does.
inline History shrunk(History failing, const std::function<bool(const History&)>& fails) {
  for (bool has_shrunk = true; has_shrunk;) {
    has_shrunk = false;
    for (History& smaller : smaller_histories(failing)) {
      has_shrunk = fails(smaller);
      if (!has_shrunk) continue;
      failing = std::move(smaller);
      break;
    }
  }
  return failing;
}

}  // namespace sampan::test::history
