// The nodes of the autograd graph. They know neither shape types nor, except through two pointers, element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <sampan/core/array.hpp>
#include <sampan/core/small_blocks.hpp>
#include <sampan/engine/attributes.hpp>
#include <sampan/engine/digest.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

class BackwardStep;
class ForwardStep;
class GraphStep;
struct Leaf;
struct Node;

/// What the records of one type do. See record.hpp.
struct RecordType {
  Array (*forward)(void* operation, ForwardStep& step);
  void (*list_attributes)(const void* operation, AttributeSink& sink);
  /// Moves the record into a new node. Null for an operation without a gradient.
  Node* (*make_node)(void* operation);
};

/// The record of an operation that is being applied, without its type.
struct Record {
  /// They refer to the record, so they last only as long as it does.
  std::vector<Attribute> attributes() const;

  const char* name;
  void* operation;
  const RecordType* type;
};

[[noreturn]] void refuse_graph(const char* operation);

/// An array that a backward rule reads, and what shows whether it is still as the forward pass saw it.
struct Kept {
  Kept() {}  // NOLINT(modernize-use-equals-default): as for Array
  /// `source` may be absent.
  explicit Kept(const Array& source);

  bool version_differs() const { return array.defined() && array.storage().version() != version; }
  /// It reads all the elements of an array whose storage is exposed.
  bool has_changed() const { return version_differs() || (digest != 0 && digest != digest_with_elements(0, array)); }

  Array array;
  std::uint64_t version = 0;
  std::uint64_t digest = 0;  ///< of the elements; zero unless the storage was exposed
};

/// The origin of one tensor: an operation, or a Leaf.
struct SAMPAN_VISIBLE Node {
  /// Adds `more` to `total`, which may be absent, and leaves it contiguous.
  using Accumulate = void (*)(Array& total, Array more);

  Node(const char* operation, Accumulate add);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  SAMPAN_DECL virtual ~Node();

  virtual void backward(BackwardStep& /*step*/) {}
  virtual void backward_graph(GraphStep& /*step*/) const { refuse_graph(name); }
  /// Drops whatever the backward rule holds besides `kept`.
  virtual void drop_rule() {}
  /// After the last backward pass through it.
  void release();

  const char* name;
  Accumulate accumulate;
  ShortList<std::shared_ptr<Node>> inputs;  ///< null for an input that needs no gradient
  ShortList<Kept> kept;
  Dims dims;  ///< of the tensor, and so of its gradient
  DType dtype = DType::f32;
  bool takes_any_strides = false;  ///< so its gradient need not be made contiguous
  bool is_leaf = false;
  bool frozen = false;    ///< only a leaf can be
  bool released = false;  ///< backward has run, and has dropped what it needed
};

/// The gradient of some rows of a table. `rows` is int64 [count], and `values` is [count, width].
struct RowGradient {
  Array rows;
  Array values;
  /// Optional, like `rows`. With it, entry i has the row `sources[i]` of `values`, which many entries can share.
  Array sources{};
  /// Just after a merge on the CPU of entries that shared their values: those values, and the number of entries.
  Array summands{};
  Index term_count = 0;
};

/// A tensor whose gradient is kept: a parameter, or an input that asked for one.
struct SAMPAN_VISIBLE Leaf final : Node {
  Leaf(Array array, Accumulate add);

  bool has_gradient() const { return gradient.defined() || !row_gradients.empty(); }
  void clear_gradient();
  /// Lists a scalar of which the gradient is taken, unless the host can see that it is finite.
  void note_loss(const Array& loss);

  /// Leaves either a dense gradient or, unless `dense` is asked for, a single RowGradient as MergeRows makes it.
  void settle_gradient(bool dense);

  Array value;
  Array gradient;
  /// The gradient is the sum of the dense one and these, whose rows are valid but may repeat.
  std::vector<RowGradient> row_gradients;
  /// Set with the first of them, so that a program without embeddings compiles no sparse code.
  void (*settle_rows)(Leaf& leaf, bool dense) = nullptr;
  std::vector<Array> doubtful_losses;  ///< of the gradient, for an optimizer to check
  Array loss_weight;                   ///< of the first Loss in the gradient: a float or double scalar, on any device
  bool unscaled = false;               ///< the gradient has a part that no optimizer's loss scale went into
  bool is_parameter = false;
  int optimizers = 0;  ///< how many update it
  /// It began as a copy of a parameter that an optimizer updates, and `holder` expires when that copy is destroyed.
  bool copies_trained = false;
  std::weak_ptr<const void> holder;
};

/// A tensor without its static type.
struct Value {
  Array array;
  std::shared_ptr<Node> node = nullptr;
  /// It is a gradient whose own graph was not recorded, or was computed from one, so backward would miss a term.
  bool from_gradient = false;

  bool requires_grad() const { return node != nullptr && !node->frozen; }
  const Dims& dims() const { return array.dims(); }
  /// Null unless this is one.
  Leaf* leaf() const { return node != nullptr && node->is_leaf ? static_cast<Leaf*>(node.get()) : nullptr; }
};

/// What one backward pass knows of one node. It is kept apart from the node, which other passes may be using.
struct PassSlot {
  static constexpr std::size_t none = SIZE_MAX;

  PassSlot(Node* of, std::size_t edge) : node(of), first_edge(edge), takes_any_strides(of->takes_any_strides) {}

  Node* node;
  std::size_t first_edge;  ///< where the slots of its inputs are listed; `none` stands for a null input
  bool takes_any_strides;
  bool wanted = false;
  Array gradient;
  std::vector<RowGradient> row_gradients;                 ///< only for a leaf
  void (*settle_rows)(Leaf& leaf, bool dense) = nullptr;  ///< goes to the leaf with them
};

/// What a backward rule is given, and where it leaves its results. Inputs are numbered as they were recorded.
class BackwardStep {
 public:
  BackwardStep(PassSlot& own, PassSlot* all, const std::size_t* edges);

  /// The gradient of the result; contiguous, unless the rule takes any strides.
  const Array& gradient() const { return gradient_; }
  const Array& kept(std::size_t position) const { return node_->kept[position].array; }
  /// For a result with the gradient's extents and type, each of whose elements needs only the same one of the gradient.
  /// It is the gradient itself if nobody else sees that, which saves a pass through memory.
  Array room_over_gradient() const;

  template <AnyDevice Device>
  Device device() const {
    return Device::owning(gradient_.memory());
  }

  bool wants(std::size_t input) const { return inputs_[input] != PassSlot::none && slot(input).wanted; }

  // These are only for an input that is wanted.

  const Dims& dims(std::size_t input) const { return slot(input).node->dims; }
  /// The array can have any strides.
  void give(std::size_t input, Array gradient) const;
  /// What the input has been given so far, if anything. A rule may add to it in place if it `is_exclusive`.
  Array& total(std::size_t input) const { return slot(input).gradient; }
  bool takes_rows(std::size_t input) const { return slot(input).node->is_leaf; }
  void give_rows(std::size_t input, RowGradient rows, void (*settle_rows)(Leaf&, bool)) const;

 private:
  PassSlot& slot(std::size_t input) const { return slots_[inputs_[input]]; }

  Node* node_;
  Array gradient_;
  PassSlot* slots_;
  const std::size_t* inputs_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/graph.ipp>
#endif
