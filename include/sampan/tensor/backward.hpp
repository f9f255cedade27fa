// The backward pass.
#pragma once

#include <cstddef>
#include <memory>
#include <sampan/tensor/grad_mode.hpp>
#include <sampan/tensor/graph.hpp>
#include <utility>
#include <vector>

namespace sampan {

struct BackwardOptions {
  /// Keeps what backward needs, so that it can run through the same operations again.
  bool keep_graph = false;
};

namespace detail {

/// One pass from a root to some or all of its leaves. Nothing recurses, so a graph can be of any depth.
class BackwardPass {
 public:
  /// Finds the graph. No leaf is wanted yet.
  SAMPAN_NOINLINE explicit BackwardPass(const Value& root) : root_(root.node) {
    if (!root.requires_grad()) {
      fail<AutogradError>(
          "backward: this tensor depends on nothing that needs a gradient; it was computed under NoGrad, or only "
          "from frozen parameters, detached tensors and plain data");
    }
    order_.reserve(32);
    struct Visit {
      const std::shared_ptr<Node>* node;
      std::size_t next_input;
    };
    std::vector<Visit> path{{&root_, 0}};
    path.reserve(32);
    // A node is marked once it is finished. It cannot be met again before that, since the graph has no cycles.
    while (!path.empty()) {
      Visit& visit = path.back();
      Node& node = **visit.node;
      if (visit.next_input < node.inputs.size()) {
        const std::shared_ptr<Node>& input = node.inputs[visit.next_input++];
        if (input != nullptr && !input->visited) path.push_back({&input, 0});
        continue;
      }
      if (node.is_leaf && !node.frozen) leaves_.push_back(std::static_pointer_cast<Leaf>(*visit.node));
      order_.push_back(&node);
      node.visited = true;
      path.pop_back();
    }
    for (Node* node : order_) node->visited = false;
  }

  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;

  ~BackwardPass() {
    for (Node* node : order_) {
      node->wanted = false;
      if (!node->is_leaf) node->gradient = {};
    }
  }

  /// Those that are not frozen. Set `wanted` on the ones that are to get gradients.
  const std::vector<std::shared_ptr<Leaf>>& leaves() const { return leaves_; }

  /// Runs only the operations between the root and a wanted leaf; the others stay usable by a later pass.
  SAMPAN_NOINLINE void run(Array root_gradient, BackwardOptions options) {
    for (Node* node : order_) {
      for (const std::shared_ptr<Node>& input : node->inputs) node->wanted = node->wanted || (input && input->wanted);
      if (node->wanted) check_usable(*node);
    }
    if (!root_->wanted) return;

    const NoGrad no_grad;
    root_->accumulate(root_->gradient, std::move(root_gradient));
    for (auto position = order_.rbegin(); position != order_.rend(); ++position) {
      Node& node = **position;
      if (node.is_leaf || !node.gradient.defined()) continue;
      BackwardStep step(node);
      node.backward(step);
      if (options.keep_graph) continue;
      node.kept.clear();
      node.drop_rule();
      node.released = true;
    }
  }

 private:
  static void check_usable(const Node& node) {
    if (node.released) {
      fail<AutogradError>("backward: an earlier backward already went through ", node.name,
                          " and freed what it needs; pass {.keep_graph = true} to that one, or detach() values that "
                          "are carried from one step to the next");
    }
    for (const Kept& kept : node.kept) {
      if (!kept.array.defined() || kept.array.storage().version() == kept.version) continue;
      fail<AutogradError>("backward: ", node.name, " needs a tensor of ", kept.array.dims(),
                          " that has been changed since the forward pass, by an optimizer step or a write in place; "
                          "call backward before the change, or run the forward pass again");
    }
  }

  std::shared_ptr<Node> root_;
  std::vector<Node*> order_;  ///< inputs before their users
  std::vector<std::shared_ptr<Leaf>> leaves_;
};

/// The parameters that this thread's last backward pass reached while no optimizer held them.
SAMPAN_VISIBLE inline std::vector<std::weak_ptr<Leaf>>& unowned_parameters() {
  static thread_local std::vector<std::weak_ptr<Leaf>> instance;
  return instance;
}

inline void note_unowned_parameters(const BackwardPass& pass) {
  unowned_parameters().clear();
  for (const std::shared_ptr<Leaf>& leaf : pass.leaves()) {
    if (leaf->is_parameter && leaf->optimizers == 0) unowned_parameters().emplace_back(leaf);
  }
}

/// Adds to the gradient of every leaf that `root` depends on.
inline void backward_to_all(const Value& root, Array root_gradient, BackwardOptions options) {
  BackwardPass pass(root);
  for (const std::shared_ptr<Leaf>& leaf : pass.leaves()) leaf->wanted = true;
  pass.run(std::move(root_gradient), options);
  note_unowned_parameters(pass);
}

}  // namespace detail
}  // namespace sampan
