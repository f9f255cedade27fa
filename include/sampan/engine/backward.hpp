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
double loss_weight_on_host(const Array& weight);

/// Tells this thread's backward rules the weight of their loss, by which a job will multiply their gradients.
class SAMPAN_VISIBLE LossWeightScope {
 public:
  explicit LossWeightScope(Array weight) : weight_(std::move(weight)), outer_(std::exchange(current(), this)) {}
  LossWeightScope(const LossWeightScope&) = delete;
  LossWeightScope& operator=(const LossWeightScope&) = delete;
  ~LossWeightScope() { current() = outer_; }

  static double weight() { return current() != nullptr ? loss_weight_on_host(current()->weight_) : 1; }

 private:
  SAMPAN_SHARED static const LossWeightScope*& current() {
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
  explicit BackwardPass(const Value& root);

  /// Those that are not frozen.
  const ShortList<std::shared_ptr<Leaf>>& leaves() const { return leaves_; }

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
  void run(Array root_gradient, BackwardOptions options, GradientObserver* observer = nullptr) {
    propagate(std::move(root_gradient), options, observer);
    deliver(observer == nullptr);
  }

  // The two halves of `run`. Only the second writes to the leaves.

  void propagate(Array root_gradient, BackwardOptions options, GradientObserver* observer = nullptr);
  void deliver(bool users_see_it);

 protected:
  /// A slot is wanted if one of its inputs is.
  void follow_inputs(PassSlot& slot);

  void go_through(PassSlot& slot, bool keep_graph);

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  std::shared_ptr<Node> root_;
  std::vector<PassSlot> slots_;  ///< inputs before their users
  ShortList<std::size_t> edges_;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  /// A replay neither hands a gradient to a leaf nor adds to one that is there.
  struct ReplayedGradients final : Replayable {
    SAMPAN_DECL void check() const override;

    std::vector<std::weak_ptr<Leaf>> leaves;
  };

  void run_rule(PassSlot& slot);
  void prepare_replay() const;
  void find_graph();
  static void check_held(const Leaf& leaf);
  /// Without `reads_elements`, it compares only versions.
  static void check_usable(const Node& node, bool reads_elements);

  ShortList<std::shared_ptr<Leaf>> leaves_;
};

/// The parameters to which this thread's calls of backward() gave gradients while no optimizer held them.
inline std::vector<std::weak_ptr<Leaf>>& unowned_parameters() { return thread_store().unowned_parameters; }

/// How often backward() has run, on any thread.
SAMPAN_SHARED inline std::atomic<std::uint64_t>& backward_calls() {
  static std::atomic<std::uint64_t> instance{0};
  return instance;
}

/// Adds to the gradient of every leaf that `root` depends on.
void backward_to_all(const Value& root, Array root_gradient, BackwardOptions options, const Array& loss_weight = {});

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/backward.ipp>
#endif
