// The bodies of engine/grad_pass.hpp.
#pragma once

#include <sampan/engine/grad_pass.hpp>

namespace sampan::detail {

SAMPAN_BODY GradPass::GradPass(const Value& y, const Value& x) : BackwardPass(checked_root(y, x)) {
  while (target_ < slots_.size() && slots_[target_].node != x.node.get()) ++target_;
  if (target_ == slots_.size()) {
    fail<AutogradError>("grad: y does not depend on x; call set_requires_grad() on x before y is computed from it");
  }
  slots_[target_].wanted = true;
  slots_[target_].takes_any_strides = false;  // the user gets this one
  for (std::size_t slot = target_ + 1; slot < slots_.size(); ++slot) follow_inputs(slots_[slot]);
}

SAMPAN_BODY Array GradPass::run(Array root_gradient, bool keep_graph) {
  const NoGrad no_grad;
  root_->accumulate(slots_.back().gradient, std::move(root_gradient));
  for (std::size_t slot = slots_.size() - 1; slot > target_; --slot) {
    if (slots_[slot].gradient.defined()) go_through(slots_[slot], keep_graph);
  }
  PassSlot& own = slots_[target_];
  if (own.row_gradients.empty()) return std::move(own.gradient);
  const Leaf& table = static_cast<Leaf&>(*own.node);
  Leaf dense(table.value, table.accumulate);
  dense.gradient = std::move(own.gradient);
  dense.row_gradients = std::move(own.row_gradients);
  own.settle_rows(dense, true);
  return dense.gradient;
}

SAMPAN_BODY Value GradPass::checked_root(const Value& y, const Value& x) {
  if (!x.requires_grad()) {
    fail<AutogradError>(
        "grad: x takes no gradient; call set_requires_grad() on it, or unfreeze it, before the forward pass");
  }
  if (!y.requires_grad())
    fail<AutogradError>("grad: y does not depend on x; it was computed under NoGrad, or detached");
  // A gradient that went into x itself, as in a descent by hand, does not lie between x and y.
  return {y.array, y.node, y.from_gradient && !x.from_gradient};
}

}  // namespace sampan::detail
