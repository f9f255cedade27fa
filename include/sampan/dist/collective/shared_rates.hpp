// The rate, the schedule's factor and the groups of a step. They are the leading rank's on all ranks, whatever each
// program has set by then, or the ranks' weights would part.
#pragma once

#include <cstddef>
#include <cstdint>
#include <sampan/dist/collective/statement.hpp>
#include <sampan/optim/engine.hpp>
#include <vector>

namespace sampan::detail {

class SharedRates {
 public:
  explicit SharedRates(OptimizerEngine& engine) : engine_(&engine), last_lr_(engine.lr) {}

  void state(Statement& statement) const;

  /// Calls `update` under the leader's settings. A rank that sits out follows the leader's rate from then on, unless
  /// its program has already set the next one.
  template <class Update>
  void follow(const Statement& leader, bool sits_out, const Update& update) {
    const double next_lr = sits_out && engine_->lr != last_lr_ ? engine_->lr : leader.lr;
    const double factor = own_factor();
    const std::vector<double> own_groups = groups();
    if (!leader.groups.empty()) last_groups_ = leader.groups;
    if (last_groups_.size() != own_groups.size()) Statement::report_garbled();
    const Index number = updates();

    set_lr(last_lr_ = leader.lr);
    if (leader.lr_factor != factor) set_factor(number, leader.lr_factor);
    set_groups(last_groups_);
    update();
    set_groups(own_groups);
    if (leader.lr_factor != factor) set_factor(number, factor);
    set_lr(next_lr);
  }

 private:
  Index updates() const { return static_cast<Index>(engine_->parameters.read_control().updates); }

  double own_factor() const;
  void set_lr(double lr) const;
  void set_factor(Index update, double factor) const;
  std::vector<double> groups() const;
  void set_groups(const std::vector<double>& all) const;

  OptimizerEngine* engine_;
  // Of the job's last step, and so the same on all ranks once there has been one.
  double last_lr_;
  std::vector<double> last_groups_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/shared_rates.ipp>
#endif
