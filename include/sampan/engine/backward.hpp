// The backward pass.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <sampan/engine/grad_mode.hpp>
#include <sampan/engine/graph.hpp>
#include <sampan/engine/observer.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan {

/// Options of a backward pass.
struct BackwardOptions {
  /// Keeps what backward needs, so that it can run through the same operations again.
  bool keep_graph = false;
};

namespace detail {

/// Hears of each dense gradient as soon as a pass has finished it, so that it can be sent while the pass goes on.
struct SAMPAN_VISIBLE GradientObserver {
  virtual ~GradientObserver() = default;
  /// `gradient` may be shared, and must not be written to. The leaf gets it at the end of the pass.
  virtual void gradient_ready(const Leaf& leaf, const Array& gradient) = 0;
};

/// `weight` is a scalar of float or double; absent, it stands for 1. It waits for a GPU.
inline double loss_weight_on_host(const Array& weight) {
  if (!weight.defined()) return 1;
  const Array on_host = weight.copied_to(Cpu::memory());
  return on_host.dtype() == DType::f64 ? *on_host.data<double>() : *on_host.data<float>();
}

/// Tells this thread's backward rules the weight of their loss, by which a job will multiply their gradients.
class SAMPAN_VISIBLE LossWeightScope {
 public:
  explicit LossWeightScope(Array weight) : weight_(std::move(weight)), outer_(std::exchange(current(), this)) {}
  LossWeightScope(const LossWeightScope&) = delete;
  LossWeightScope& operator=(const LossWeightScope&) = delete;
  ~LossWeightScope() { current() = outer_; }

  static double weight() { return current() != nullptr ? loss_weight_on_host(current()->weight_) : 1; }

 private:
  static const LossWeightScope*& current() {
    static thread_local const LossWeightScope* instance = nullptr;
    return instance;
  }

  Array weight_;
  const LossWeightScope* outer_;
};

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
    find_graph();
  }

  /// Those that are not frozen.
  const std::vector<std::shared_ptr<Leaf>>& leaves() const { return leaves_; }

  /// Chooses the leaves that are to get gradients, and returns whether there is one.
  template <class Predicate>
  bool want(const Predicate& is_wanted) {
    bool any = false;
    for (PassSlot& slot : slots_) {
      slot.wanted = slot.node->is_leaf && !slot.node->frozen && is_wanted(static_cast<const Leaf&>(*slot.node));
      any = any || slot.wanted;
    }
    return any;
  }

  /// Runs only the operations between the root and a wanted leaf; the others stay usable by a later pass. The leaves
  /// get their gradients at the very end, so a rule that throws leaves them as they were.
  SAMPAN_NOINLINE void run(Array root_gradient, BackwardOptions options, GradientObserver* observer = nullptr) {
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
    for (PassSlot& slot : slots_) {
      if (slot.node->is_leaf) deliver(slot, static_cast<Leaf&>(*slot.node), observer == nullptr);
    }
  }

 protected:
  /// A slot is wanted if one of its inputs is.
  void follow_inputs(PassSlot& slot) {
    for (std::size_t input = 0; input < slot.node->inputs.size(); ++input) {
      const std::size_t from = edges_[slot.first_edge + input];
      slot.wanted = slot.wanted || (from != PassSlot::none && slots_[from].wanted);
    }
    if (slot.wanted) check_usable(*slot.node);
  }

  void go_through(PassSlot& slot, bool keep_graph) {
    check_usable(*slot.node);  // again, since a user's rule can do anything
    run_rule(slot);
    if (!keep_graph) slot.node->release();
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  std::shared_ptr<Node> root_;
  std::vector<PassSlot> slots_;  ///< inputs before their users
  std::vector<std::size_t> edges_;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  /// A replay neither hands a gradient to a leaf nor adds to one that is there.
  struct ReplayedGradients final : Replayable {
    void check() const override {
      for (const std::weak_ptr<Leaf>& reached : leaves) {
        const std::shared_ptr<Leaf> leaf = reached.lock();
        if (leaf == nullptr || !leaf->has_gradient()) continue;
        fail<AutogradError>("a captured step needs no gradient to be left before or after it, but a tensor of ",
                            leaf->value.dims(), " has one; make the optimizer's step within it, or call clear_grad()");
      }
    }

    std::vector<std::weak_ptr<Leaf>> leaves;
  };

  void run_rule(PassSlot& slot) {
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

  void prepare_replay() const {
    const auto replayed = std::make_shared<ReplayedGradients>();
    auto leaf = leaves_.begin();  // they stand in the order of their slots
    for (const PassSlot& slot : slots_) {
      if (leaf == leaves_.end() || slot.node != leaf->get()) continue;
      if (slot.wanted) replayed->leaves.emplace_back(*leaf);
      ++leaf;
    }
    thread_context().replayables->push_back(replayed);
  }

  void find_graph() {
    struct Visit {
      const std::shared_ptr<Node>* node;
      std::size_t first_edge;
      std::size_t next_input;
    };
    constexpr std::size_t usual_size = 32;
    std::vector<Visit> path;
    path.reserve(usual_size);
    slots_.reserve(usual_size);
    edges_.reserve(2 * usual_size);
    // Only nodes with several owners can be met twice, and never before they are finished: the graph has no cycles.
    std::unordered_map<const Node*, std::size_t> finished;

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
        if (const auto found = finished.find(input.get()); found != finished.end()) {
          edges_[visit.first_edge + visit.next_input - 1] = found->second;
        } else if (input != nullptr) {
          enter(input);
        }
        continue;
      }
      if (node.use_count() > 1) finished.emplace(node.get(), slots_.size());
      if (node->is_leaf && !node->frozen) leaves_.push_back(std::static_pointer_cast<Leaf>(node));
      slots_.push_back({node.get(), visit.first_edge});
      path.pop_back();
      if (!path.empty()) edges_[path.back().first_edge + path.back().next_input - 1] = slots_.size() - 1;
    }
  }

  static void deliver(PassSlot& slot, Leaf& leaf, bool users_see_it) {
    for (RowGradient& rows : slot.row_gradients) leaf.row_gradients.push_back(std::move(rows));
    if (!slot.gradient.defined()) return;
    leaf.accumulate(leaf.gradient, std::exchange(slot.gradient, {}));
    // Users can write to a leaf's gradient, so it must not be another leaf's too.
    if (users_see_it && !leaf.gradient.is_exclusive()) leaf.gradient = leaf.gradient.copied_to(leaf.gradient.memory());
  }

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

  std::vector<std::shared_ptr<Leaf>> leaves_;
};

/// The parameters to which this thread's calls of backward() gave gradients while no optimizer held them.
SAMPAN_VISIBLE inline std::vector<std::weak_ptr<Leaf>>& unowned_parameters() {
  static thread_local std::vector<std::weak_ptr<Leaf>> instance;
  return instance;
}

/// How often backward() has run, on any thread.
SAMPAN_VISIBLE inline std::atomic<std::uint64_t>& backward_calls() {
  static std::atomic<std::uint64_t> instance{0};
  return instance;
}

/// Adds to the gradient of every leaf that `root` depends on.
inline void backward_to_all(const Value& root, Array root_gradient, BackwardOptions options,
                            const Array& loss_weight = {}) {
  BackwardPass pass(root);
  // A parameter is listed once, for as long as it holds its gradient.
  std::erase_if(unowned_parameters(), [](const std::weak_ptr<Leaf>& listed) {
    const std::shared_ptr<Leaf> leaf = listed.lock();
    return leaf == nullptr || !leaf->has_gradient();
  });
  for (const std::shared_ptr<Leaf>& leaf : pass.leaves()) {
    if (leaf->is_parameter && leaf->optimizers == 0 && !leaf->has_gradient()) unowned_parameters().emplace_back(leaf);
  }
  pass.want([](const Leaf& /*leaf*/) { return true; });
  const LossWeightScope weighted(loss_weight);
  pass.run(std::move(root_gradient), options);
  for (const std::shared_ptr<Leaf>& leaf : pass.leaves()) {
    if (!leaf->is_parameter || !leaf->has_gradient()) continue;
    leaf->unscaled = true;
    if (!leaf->loss_weight.defined()) leaf->loss_weight = loss_weight;
  }
  ++backward_calls();
}

}  // namespace detail
}  // namespace sampan
