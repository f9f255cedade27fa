// One rank's copy of an optimizer that makes the same updates on all ranks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <sampan/dist/attachment.hpp>
#include <sampan/dist/collective/buckets.hpp>
#include <sampan/dist/collective/shared_buffers.hpp>
#include <sampan/dist/collective/shared_rates.hpp>
#include <sampan/dist/collective/sparse_rows.hpp>
#include <sampan/dist/held_gradients.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace sampan::detail {

class SharedOptimizer {
 public:
  SharedOptimizer(Communicator& communicator, const Attachment& attachment, Index bucket_bytes)
      : communicator_(&communicator),
        engine_(attachment.engine),
        program_(attachment.program),
        buckets_(communicator, leaves(), bucket_bytes),
        rates_(*engine_) {}

  Buckets& buckets() { return buckets_; }

  /// A GPU that has met bad data makes no update until the host has heard of it, while the other ranks would make
  /// theirs.
  void report_bad_data() const {
    for (const Shelf& shelf : engine_->parameters.shelves()) in_memory(Cpu::memory(), shelf.control);
  }

  /// For the gradients that the leaves hold.
  Statement statement(std::int64_t subject, const Contribution& own) const {
    Statement result{.intent = Intent::step, .subject = subject, .contribution = own};
    rates_.state(result);
    for (Leaf* leaf : leaves()) state_gradient(*leaf, result);
    return result;
  }

  /// Makes the step that some ranks have stated.
  void step(const Statements& all, SharedBuffers& buffers) {
    const Statement& stated = all[static_cast<std::size_t>(communicator_->rank())];
    const Contribution& own = stated.contribution;
    const std::size_t leader = leader_of(all, Intent::step);
    const std::vector<GradientKind> kinds = kinds_in(all);
    const auto has_sent = [](const Statement& each) { return each.has_sent != 0; };
    const bool is_sent = std::ranges::all_of(all, has_sent) && buckets_.cover(kinds);
    if (!is_sent) {
      communicator_->wait();
      buckets_.adapt_to(kinds);
      buckets_.send_afresh(kinds, own);
    }
    const std::vector<std::vector<std::int64_t>> rows = named_rows(all, leaves());
    std::vector<RowGradient> row_sums(kinds.size());
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      if (kinds[i] == GradientKind::rows) row_sums[i] = start_row_sum(*communicator_, *leaves()[i], rows[i], own);
    }
    communicator_->wait();
    buffers.reconcile(*communicator_, all, leader);

    double weight = 0;
    for (const Statement& each : all) weight += each.contribution.weight;
    rates_.follow(all[leader], stated.intent != Intent::step, [&] { update_with(kinds, row_sums, weight); });
    if (is_sent) buckets_.adapt_to(kinds);
  }

  /// The same on a rank that waits for something else. What it is in the midst of stays as it is: gradients that it has
  /// not used yet, and averaged weights in the model.
  void sit_out(const Statements& all, SharedBuffers& buffers) {
    std::vector<std::pair<Array, std::vector<RowGradient>>> gradients;
    std::vector<std::pair<Array, bool>> marks;
    for (Leaf* leaf : leaves()) {
      gradients.emplace_back(leaf->gradient, leaf->row_gradients);
      marks.emplace_back(leaf->loss_weight, leaf->unscaled);
      leaf->clear_gradient();
    }
    const bool averaged = std::exchange(engine_->averaged, false);
    if (averaged) swap_with_live();
    const double scale = engine_->parameters.read_control().loss_scale;
    engine_->begin_step();
    step(all, buffers);
    if (averaged) swap_with_live();
    engine_->averaged = averaged;
    live_has_moved_ = averaged;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      std::tie(leaves()[i]->gradient, leaves()[i]->row_gradients) = std::move(gradients[i]);
      std::tie(leaves()[i]->loss_weight, leaves()[i]->unscaled) = std::move(marks[i]);
    }
    rescale_held_gradients(*engine_, scale);
  }

  /// As Exchange::set_averaged. The scope would put back the weights that it found, without the steps sat out since.
  void set_averaged(bool averaged) {
    if (!averaged && live_has_moved_) {
      for (const Live& each : live_) each.in_model.overwrite(each.aside);
    }
    live_.clear();
    live_has_moved_ = false;
    if (!averaged || communicator_->size() == 1) return;
    engine_->parameters.for_each([&](const Tracked& tracked) {
      live_.push_back({tracked.value, tracked.value.copied_to(tracked.value.memory())});
    });
  }

 private:
  struct Live {
    Array in_model;
    Array aside;
  };

  const std::vector<Leaf*>& leaves() const { return engine_->parameters.leaves(); }

  std::vector<GradientKind> kinds_in(const Statements& all) const {
    std::vector<GradientKind> kinds(leaves().size(), GradientKind::none);
    for (const Statement& each : all) {
      if (each.gradients.size() != (each.intent == Intent::step ? kinds.size() : 0)) Statement::report_garbled();
      for (std::size_t i = 0; i < each.gradients.size(); ++i) kinds[i] = std::max(kinds[i], each.gradients[i]);
    }
    return kinds;
  }

  void set_weight(double weight) const {
    for (const Shelf& shelf : engine_->parameters.shelves()) {
      shelf.memory().upload(shelf.control_field(offsetof(StepControl, weight)).address(), &weight, sizeof weight);
    }
  }

  /// The update's own pass divides by the weight. A parameter that some rank trains is updated even where it is frozen,
  /// since a waiting rank has not seen the others unfreeze it.
  void update_with(const std::vector<GradientKind>& kinds, const std::vector<RowGradient>& row_sums, double weight) {
    std::vector<std::pair<bool, decltype(Leaf::settle_rows)>> before;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      Leaf& leaf = *leaves()[i];
      before.emplace_back(leaf.frozen, leaf.settle_rows);
      leaf.clear_gradient();
      if (kinds[i] == GradientKind::none) continue;
      leaf.frozen = false;
      leaf.settle_rows = [](Leaf& /*settled*/, bool /*dense*/) {};
      if (kinds[i] == GradientKind::dense) {
        leaf.gradient = buckets_.sum_for(i);
      } else {
        leaf.row_gradients.push_back({row_sums[i].rows, in_memory(leaf.value.memory(), row_sums[i].values)});
      }
    }
    // Under GradientMerge, the field holds the weight of this rank's open group.
    const double own_weight = engine_->merged_calls > 0 ? engine_->parameters.read_control().weight : 1;
    set_weight(weight);
    engine_->update_here(program_.get());
    set_weight(own_weight);
    for (std::size_t i = 0; i < kinds.size(); ++i) std::tie(leaves()[i]->frozen, leaves()[i]->settle_rows) = before[i];
  }

  void swap_with_live() {
    for (Live& each : live_) {
      const Array held = each.in_model.copied_to(each.in_model.memory());
      each.in_model.overwrite(std::exchange(each.aside, held));
    }
  }

  Communicator* communicator_;
  std::shared_ptr<OptimizerEngine> engine_;
  std::shared_ptr<const void> program_;
  Buckets buckets_;
  SharedRates rates_;
  std::vector<Live> live_;  ///< while the model holds averaged weights
  bool live_has_moved_ = false;
};

}  // namespace sampan::detail
