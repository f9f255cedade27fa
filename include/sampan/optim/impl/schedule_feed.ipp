// The bodies of optim/schedule_feed.hpp.
#pragma once

#include <sampan/optim/schedule_feed.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE void ScheduleFeed::refill(const ParameterSet& parameters, std::int64_t first) {
  if (schedule_ == nullptr) return;
  Index window = highest<Index>;
  for (const Shelf& shelf : parameters.shelves()) window = std::min(window, shelf.lr_factors.size());
  factors_.clear();
  try {
    for (std::int64_t step = first; step < first + window; ++step) {
      const double factor = schedule_->factor(step);
      if (!is_finite(factor) || factor < 0) {
        fail<ValueError>("schedule: a factor must be finite and at least 0, but step ", step, " has ", factor);
      }
      factors_.push_back(factor);
    }
  } catch (...) {
    beyond_ = std::current_exception();
  }
  for (const Shelf& shelf : parameters.shelves()) {
    ring_.assign(static_cast<std::size_t>(shelf.lr_factors.size()), 0);
    for (std::size_t i = 0; i < factors_.size(); ++i) ring_[(first + i) % ring_.size()] = factors_[i];
    shelf.memory().upload(shelf.lr_factors.address(), ring_.data(), shelf.lr_factors.bytes());
  }
  attempts_ = 0;
}

SAMPAN_BODY SAMPAN_NOINLINE void ScheduleFeed::top_up(const ParameterSet& parameters) {
  if (schedule_ == nullptr || 2 * attempts_ < factors_.size() || thread_context().replayables != nullptr) return;
  refill(parameters, static_cast<std::int64_t>(parameters.read_control().updates));
}

SAMPAN_BODY SAMPAN_NOINLINE void ScheduleFeed::require_factor() const {
  if (schedule_ == nullptr || attempts_ < factors_.size()) return;
  if (beyond_ != nullptr) std::rethrow_exception(beyond_);
  fail<ValueError>("a captured step cannot hold this many updates under a schedule");
}

}  // namespace sampan::detail
