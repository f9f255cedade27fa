// The bodies of dist/collective/shared_rates.hpp.
#pragma once

#include <sampan/dist/collective/shared_rates.hpp>

namespace sampan::detail {

SAMPAN_BODY void SharedRates::state(Statement& statement) const {
  statement.lr = engine_->lr;
  statement.lr_factor = own_factor();
  if (std::vector<double> own = groups(); own != last_groups_) statement.groups = std::move(own);
}

SAMPAN_BODY double SharedRates::own_factor() const {
  const AnySchedule* const schedule = engine_->feed.schedule();
  return schedule != nullptr ? schedule->factor(updates()) : 1;
}

SAMPAN_BODY void SharedRates::set_lr(double lr) const {
  if (lr == engine_->lr) return;
  engine_->lr = lr;
  for (const Shelf& shelf : engine_->parameters.shelves()) {
    shelf.memory().upload(shelf.control_field(offsetof(StepControl, lr)).address(), &lr, sizeof lr);
  }
}

SAMPAN_BODY void SharedRates::set_factor(Index update, double factor) const {
  for (const Shelf& shelf : engine_->parameters.shelves()) {
    shelf.memory().upload(shelf.lr_factors.data<double>() + update % shelf.lr_factors.size(), &factor, sizeof factor);
  }
}

SAMPAN_BODY std::vector<double> SharedRates::groups() const {
  std::vector<double> all;
  engine_->parameters.for_each([&](const Tracked& tracked) {
    const ParameterSettings& own = tracked.settings;
    all.insert(all.end(), {own.lr_factor, own.weight_decay, static_cast<double>(own.decay_replaced),
                           static_cast<double>(own.excluded)});
  });
  return all;
}

SAMPAN_BODY void SharedRates::set_groups(const std::vector<double>& all) const {
  const double* next = all.data();
  engine_->parameters.for_each([&](Tracked& tracked) {
    tracked.settings = {next[0], next[1], static_cast<std::uint32_t>(next[2]), static_cast<std::uint32_t>(next[3]),
                        tracked.settings.is_buffer};
    next += 4;
  });
}

}  // namespace sampan::detail
