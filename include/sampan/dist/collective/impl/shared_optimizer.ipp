// The bodies of dist/collective/shared_optimizer.hpp.
#pragma once

#include <optional>
#include <sampan/dist/collective/shared_optimizer.hpp>
#include <sampan/tensor/loss_terms.hpp>

namespace sampan::detail {

SAMPAN_BODY SharedOptimizer::SharedOptimizer(Communicator& communicator, const Attachment& attachment,
                                             Index bucket_bytes)
    : communicator_(&communicator),
      engine_(attachment.engine),
      program_(attachment.program),
      buckets_(communicator, leaves(), bucket_bytes),
      rates_(*engine_),
      written_(*engine_) {}

SAMPAN_BODY void SharedOptimizer::report_bad_data() const {
  for (const Shelf& shelf : engine_->parameters.shelves()) in_memory(Cpu::memory(), shelf.control);
}

SAMPAN_BODY Statement SharedOptimizer::statement(std::int64_t subject, const Contribution& own) const {
  Statement result{.intent = Intent::step, .subject = subject, .contribution = own};
  rates_.state(result);
  for (Leaf* leaf : leaves()) state_gradient(*leaf, result);
  return result;
}

SAMPAN_BODY void SharedOptimizer::step(const Statements& all, SharedBuffers& buffers) {
  const Statement& stated = all[static_cast<std::size_t>(communicator_->rank())];
  const Contribution& own = stated.contribution;
  const std::size_t leader = leader_of(all, Intent::step);
  std::optional<double> proportions;
  for (const Statement& each : all) {
    if (each.contribution.weight == 0) continue;
    require_same_proportions("job", each.contribution.proportions, proportions.value_or(each.contribution.proportions));
    proportions = each.contribution.proportions;
  }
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
  written_.compare(*communicator_, all, all[leader].subject);
  buffers.reconcile(*communicator_, all, leader);

  double weight = 0;
  for (const Statement& each : all) weight += each.contribution.weight;
  rates_.follow(all[leader], stated.intent != Intent::step, [&] { update_with(kinds, row_sums, weight); });
  written_.accept();
  if (is_sent) buckets_.adapt_to(kinds);
}

SAMPAN_BODY void SharedOptimizer::sit_out(const Statements& all, SharedBuffers& buffers) {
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

SAMPAN_BODY void SharedOptimizer::set_averaged(bool averaged) {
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

SAMPAN_BODY std::vector<GradientKind> SharedOptimizer::kinds_in(const Statements& all) const {
  std::vector<GradientKind> kinds(leaves().size(), GradientKind::none);
  for (const Statement& each : all) {
    if (each.gradients.size() != (each.intent == Intent::step ? kinds.size() : 0)) Statement::report_garbled();
    for (std::size_t i = 0; i < each.gradients.size(); ++i) kinds[i] = std::max(kinds[i], each.gradients[i]);
  }
  return kinds;
}

SAMPAN_BODY void SharedOptimizer::set_weight(double weight) const {
  for (const Shelf& shelf : engine_->parameters.shelves()) {
    shelf.memory().upload(shelf.control_field(offsetof(StepControl, weight)).address(), &weight, sizeof weight);
  }
}

SAMPAN_BODY void SharedOptimizer::update_with(const std::vector<GradientKind>& kinds,
                                              const std::vector<RowGradient>& row_sums, double weight) {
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

SAMPAN_BODY void SharedOptimizer::swap_with_live() {
  for (Live& each : live_) {
    const Array held = each.in_model.copied_to(each.in_model.memory());
    each.in_model.overwrite(std::exchange(each.aside, held));
  }
}

}  // namespace sampan::detail
