// The bodies of engine/backward.hpp.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <sampan/engine/backward.hpp>

namespace sampan::detail {

SAMPAN_BODY double loss_weight_on_host(const Array& weight) {
  if (!weight.defined()) return 1;
  const Array on_host = weight.copied_to(Cpu::memory());
  return on_host.dtype() == DType::f64 ? *on_host.data<double>() : *on_host.data<float>();
}

SAMPAN_BODY SAMPAN_NOINLINE BackwardPass::BackwardPass(const Value& root) : root_(root.node) {
  if (root.from_gradient) {
    fail<AutogradError>(
        "backward: this tensor is computed from a gradient that has no graph, so that term would be lost; for a "
        "penalty use grad(y, x, {.create_graph = true}), and for a constant x.grad().detach() or grad(y, x).detach()");
  }
  if (!root.requires_grad()) {
    fail<AutogradError>(
        "backward: this tensor depends on nothing that needs a gradient; it was computed under NoGrad, or only "
        "from frozen parameters, detached tensors and plain data");
  }
  find_graph();
}

SAMPAN_BODY SAMPAN_NOINLINE void BackwardPass::propagate(Array root_gradient, BackwardOptions options,
                                                         GradientObserver* observer) {
  for (PassSlot& slot : slots_) follow_inputs(slot);
  if (!slots_.back().wanted) return;
  if (thread_context().replayables != nullptr) prepare_replay();

  const NoGrad no_grad;
  root_->accumulate(slots_.back().gradient, std::move(root_gradient));
  for (auto slot = slots_.rbegin(); slot != slots_.rend(); ++slot) {
    const Node& node = *slot->node;
    if (!slot->gradient.defined()) continue;
    if (node.is_leaf) {
      if (observer != nullptr && slot->row_gradients.empty()) {
        observer->gradient_ready(static_cast<const Leaf&>(node), slot->gradient);
      }
      continue;
    }
    go_through(*slot, options.keep_graph);
  }
  // Only now has a recomputed function let go of the layers that it captured by value.
  for (const PassSlot& slot : slots_) {
    if (slot.node->is_leaf && slot.wanted) check_held(static_cast<const Leaf&>(*slot.node));
  }
}

SAMPAN_BODY void BackwardPass::follow_inputs(PassSlot& slot) {
  for (std::size_t input = 0; input < slot.node->inputs.size(); ++input) {
    const std::size_t from = edges_[slot.first_edge + input];
    slot.wanted = slot.wanted || (from != PassSlot::none && slots_[from].wanted);
  }
  if (slot.wanted) check_usable(*slot.node, true);
}

SAMPAN_BODY void BackwardPass::go_through(PassSlot& slot, bool keep_graph) {
  check_usable(*slot.node, false);  // again, since a user's rule can do anything
  run_rule(slot);
  if (!keep_graph) slot.node->release();
}

SAMPAN_BODY void BackwardPass::ReplayedGradients::check() const {
  for (const std::weak_ptr<Leaf>& reached : leaves) {
    const std::shared_ptr<Leaf> leaf = reached.lock();
    if (leaf == nullptr || !leaf->has_gradient()) continue;
    fail<AutogradError>("a captured step needs no gradient to be left before or after it, but a tensor of ",
                        leaf->value.dims(), " has one; make the optimizer's step within it, or call clear_grad()");
  }
}

SAMPAN_BODY void BackwardPass::run_rule(PassSlot& slot) {
  Node& node = *slot.node;
  BackwardStep step(slot, slots_.data(), edges_.data());
  {
    const ObservedSection section(node.name, true);
    node.backward(step);
  }
  Observer::each([&](Observer& observer) {
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (!step.wants(input)) continue;
      const PassSlot& given = slots_[edges_[slot.first_edge + input]];
      if (given.gradient.defined()) observer.differentiated(node.name, input, given.gradient);
      if (!given.row_gradients.empty()) observer.differentiated(node.name, input, given.row_gradients.back().values);
    }
  });
}

SAMPAN_BODY void BackwardPass::prepare_replay() const {
  const auto replayed = std::make_shared<ReplayedGradients>();
  auto leaf = leaves_.begin();  // they stand in the order of their slots
  for (const PassSlot& slot : slots_) {
    if (leaf == leaves_.end() || slot.node != leaf->get()) continue;
    if (slot.wanted) replayed->leaves.emplace_back(*leaf);
    ++leaf;
  }
  thread_context().replayables->push_back(replayed);
}

/// The slots of some nodes. The first few need no allocation, which would be a large part of a small model's pass.
class SlotsByNode {
 public:
  void add(const Node* node, std::size_t slot) {
    if (count_ < first_.size()) {
      first_[count_++] = {node, slot};
      return;
    }
    if (!all_) all_.emplace(first_.begin(), first_.end());
    all_->emplace(node, slot);
  }

  /// PassSlot::none if it was not added.
  std::size_t find(const Node* node) const {
    if (all_) {
      const auto found = all_->find(node);
      return found != all_->end() ? found->second : PassSlot::none;
    }
    for (std::size_t i = 0; i < count_; ++i) {
      if (first_[i].first == node) return first_[i].second;
    }
    return PassSlot::none;
  }

 private:
  std::array<std::pair<const Node*, std::size_t>, 16> first_{};
  std::size_t count_ = 0;
  std::optional<std::unordered_map<const Node*, std::size_t>> all_;
};

SAMPAN_BODY void BackwardPass::find_graph() {
  struct Visit {
    const std::shared_ptr<Node>* node;
    std::size_t first_edge;
    std::size_t next_input;
  };
  constexpr std::size_t usual_size = 32;
  ShortList<Visit> path;
  path.reserve(usual_size);
  leaves_.reserve(usual_size);
  slots_.reserve(usual_size);
  edges_.reserve(2 * usual_size);
  // Only nodes with several owners can be met twice, and never before they are finished: the graph has no cycles.
  SlotsByNode finished;

  const auto enter = [&](const std::shared_ptr<Node>& node) {
    path.push_back({&node, edges_.size(), 0});
    edges_.resize(edges_.size() + node->inputs.size(), PassSlot::none);
  };
  enter(root_);
  while (!path.empty()) {
    Visit& visit = path.back();
    const std::shared_ptr<Node>& node = *visit.node;
    if (visit.next_input < node->inputs.size()) {
      const std::shared_ptr<Node>& input = node->inputs[visit.next_input++];
      if (input == nullptr) continue;
      if (const std::size_t found = finished.find(input.get()); found != PassSlot::none) {
        edges_[visit.first_edge + visit.next_input - 1] = found;
      } else {
        enter(input);
      }
      continue;
    }
    if (node.use_count() > 1) finished.add(node.get(), slots_.size());
    if (node->is_leaf && !node->frozen) leaves_.push_back(std::static_pointer_cast<Leaf>(node));
    slots_.emplace_back(node.get(), visit.first_edge);
    path.pop_back();
    if (!path.empty()) edges_[path.back().first_edge + path.back().next_input - 1] = slots_.size() - 1;
  }
}

SAMPAN_BODY SAMPAN_NOINLINE void BackwardPass::deliver(bool users_see_it) {
  for (PassSlot& slot : slots_) {
    if (!slot.node->is_leaf) continue;
    auto& leaf = static_cast<Leaf&>(*slot.node);
    if (slot.settle_rows != nullptr) leaf.settle_rows = slot.settle_rows;
    for (RowGradient& rows : slot.row_gradients) leaf.row_gradients.push_back(std::move(rows));
    if (!slot.gradient.defined()) continue;
    leaf.accumulate(leaf.gradient, std::move(slot.gradient));
    // Users can write to a leaf's gradient, so it must not be another leaf's too.
    if (users_see_it && !leaf.gradient.is_exclusive()) leaf.gradient = leaf.gradient.copied_to(leaf.gradient.memory());
  }
}

SAMPAN_BODY void BackwardPass::check_held(const Leaf& leaf) {
  if (!leaf.copies_trained || !leaf.holder.expired()) return;
  fail<AutogradError>("backward: a gradient would go to a temporary copy of a parameter of ", leaf.value.dims(),
                      ", and not to the one that is trained; take the layer or the parameter by reference, as in "
                      "`const auto& w = layer.weight;`, or freeze the copy");
}

SAMPAN_BODY void BackwardPass::check_usable(const Node& node, bool reads_elements) {
  if (node.released) {
    fail<AutogradError>("backward: an earlier backward already went through ", node.name,
                        " and freed what it needs; pass {.keep_graph = true} to that one, or detach() values that "
                        "are carried from one step to the next");
  }
  for (const Kept& kept : node.kept) {
    if (!(reads_elements ? kept.has_changed() : kept.version_differs())) continue;
    fail<AutogradError>("backward: ", node.name, " needs a tensor of ", kept.array.dims(),
                        " that has been changed since the forward pass, by an optimizer step or a write in place; "
                        "call backward before the change, or run the forward pass again");
  }
}

SAMPAN_BODY void backward_to_all(const Value& root, Array root_gradient, BackwardOptions options,
                                 const Array& loss_weight) {
  BackwardPass pass(root);
  pass.want([](const Leaf& /*leaf*/) { return true; });
  const LossWeightScope weighted(loss_weight);
  pass.propagate(std::move(root_gradient), options);

  std::vector<std::weak_ptr<Leaf>>& unowned = unowned_parameters();
  const std::lock_guard lock(context().gradients_mutex);
  // A parameter is listed once, for as long as it holds its gradient.
  std::erase_if(unowned, [](const std::weak_ptr<Leaf>& listed) {
    const std::shared_ptr<Leaf> leaf = listed.lock();
    return leaf == nullptr || !leaf->has_gradient();
  });
  for (const std::shared_ptr<Leaf>& leaf : pass.leaves()) {
    if (leaf->is_parameter && leaf->optimizers == 0 && !leaf->has_gradient()) unowned.emplace_back(leaf);
  }
  pass.deliver(true);
  for (const std::shared_ptr<Leaf>& leaf : pass.leaves()) {
    if (!leaf->is_parameter || !leaf->has_gradient()) continue;
    leaf->unscaled = true;
    if (leaf->optimizers > 0 && root.array.size() == 1) leaf->note_loss(root.array);
    if (!leaf->loss_weight.defined()) leaf->loss_weight = loss_weight;
  }
  ++backward_calls();
}

}  // namespace sampan::detail
