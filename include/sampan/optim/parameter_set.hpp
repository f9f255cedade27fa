// The parameters that one optimizer updates, with their state.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <sampan/optim/policy_traits.hpp>
#include <sampan/tensor/members.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Marks a parameter as updated by one more optimizer for as long as it lives.
class Claim {
 public:
  explicit Claim(std::shared_ptr<Leaf> leaf) : leaf_(std::move(leaf)) {
    if (leaf_ != nullptr) ++leaf_->optimizers;
  }
  Claim(Claim&&) noexcept = default;
  Claim& operator=(Claim&&) = delete;
  ~Claim() {
    if (leaf_ != nullptr) --leaf_->optimizers;
  }

  Leaf* leaf() const { return leaf_.get(); }

 private:
  std::shared_ptr<Leaf> leaf_;
};

/// What a Program keeps for each parameter.
struct StateLayout {
  std::vector<PolicyInfo> policies;  ///< in the order in which they run
  int states;
  int scalars;
  int passes;
};

/// A parameter, or a buffer that averagers follow.
struct Tracked {
  std::vector<std::string> names;  ///< several if it is tied
  Array value;
  Dims file_axes;
  Claim claim;
  ParameterSettings settings{};
  // Both are made by the first update, so that a frozen parameter has neither.
  Array state{};    ///< [states, stride]
  Array scalars{};  ///< double
  // The weighted gradients of an unfinished group.
  Array merged{};
  std::vector<RowGradient> merged_rows{};
  Array remote_state{};  ///< stands for `state` where parameter servers keep it

  /// Null for a buffer.
  Leaf* leaf() const { return claim.leaf(); }
  bool is_due() const { return leaf() == nullptr || (!leaf()->frozen && leaf()->has_gradient()); }
  bool is_seen_by(const PolicyInfo& policy) const {
    return (settings.excluded & policy.bit) == 0 && (leaf() != nullptr || policy.stage == optim::Stage::averager);
  }

  Array slot_of(const Array& all, int slot) const {
    return all.view(value.dims(), contiguous_strides(value.dims()), slot * all.dims()[1]);
  }

  Dims state_dims(const StateLayout& layout) const {
    int states = layout.states;
    for (const PolicyInfo& policy : layout.policies) {
      if (leaf() == nullptr && policy.stage != optim::Stage::averager) states = policy.first_state;
    }
    // The spare cache line keeps the arrays of a power-of-two size from meeting in the same cache sets.
    return {states, round_up(value.size(), 32) + 32};
  }

  /// Zeros.
  Array fresh_state(const StateLayout& layout) const {
    return Array::zeros(value.memory(), value.dtype(), state_dims(layout));
  }

  /// Gives it the state of a parameter that has had no update.
  SAMPAN_NOINLINE void restart(const StateLayout& layout) {
    if (scalars.defined()) {
      for (const Array* array : {&state, &scalars}) array->memory().zero(array->address(), array->bytes());
    } else {
      state = fresh_state(layout);
      scalars = Array::zeros(value.memory(), DType::f64, {layout.scalars});
    }
    for (const PolicyInfo& policy : layout.policies) {
      if (policy.starts_at_value && is_seen_by(policy)) slot_of(state, policy.first_state).overwrite(value);
    }
  }

  /// Needs it to be due, and its gradient to be settled.
  UpdateTarget target() const {
    UpdateTarget result{value.size(),           value.address(), state.address(), state.dims()[1],
                        scalars.data<double>(), nullptr,         settings};
    if (leaf() == nullptr) {
      result.row_width = 1;  // all its rows are absent
    } else if (leaf()->gradient.defined()) {
      result.gradient = leaf()->gradient.address();
    } else {
      const RowGradient& sparse = leaf()->row_gradients.front();
      result.gradient = sparse.values.address();
      result.rows = sparse.rows.data<std::int64_t>();
      result.row_count = sparse.rows.size();
      result.row_width = value.dims()[1];
    }
    return result;
  }
};

struct Shelf;

/// The code that knows a shelf's element type and device, and the Program.
struct ShelfKernels {
  void (*measure)(const Shelf& shelf, const void* program, const StepTables& tables, int pass) = nullptr;
  void (*update)(const Shelf& shelf, const void* program, const StepTables& tables, const Scaling& scaling) = nullptr;
  void (*merge)(Shelf& shelf, const Array& weight) = nullptr;
  void (*settle_rows)(Leaf& leaf, bool dense) = nullptr;
};

/// Parameters of one element type in one memory, which one launch updates. All shelves' controls agree.
struct Shelf {
  ShelfKernels kernels;
  DType dtype;
  Array control;     ///< a StepControl
  Array lr_factors;  ///< see StepTables
  std::vector<Tracked> tracked{};
  std::vector<UpdateTarget> targets{};  ///< of the step that is being made

  Memory& memory() const { return control.memory(); }
  /// One member of the control, given by its `offsetof`, as a scalar.
  Array control_field(std::size_t offset) const {
    return control.view({}, {}, static_cast<Index>(offset / sizeof(double)));
  }
};

class ParameterSet {
 public:
  /// A tied tensor is taken once, and saved under its first name.
  SAMPAN_NOINLINE void add(const std::string& name, const Value& tensor, const Dims& file_axes,
                           const ShelfKernels& kernels) {
    Shelf& shelf = shelf_for(tensor.array, kernels);
    for (Tracked& tracked : shelf.tracked) {
      if (tracked.value.shares_storage(tensor.array)) return tracked.names.push_back(name);
    }
    shelf.tracked.push_back({{name},
                             tensor.array,
                             file_axes,
                             Claim(std::static_pointer_cast<Leaf>(tensor.node)),
                             {.is_buffer = tensor.leaf() == nullptr}});
    if (tensor.leaf() == nullptr) return;
    leaves_.push_back(tensor.leaf());
    sorted_.insert(std::lower_bound(sorted_.begin(), sorted_.end(), tensor.leaf(), std::less<>{}), tensor.leaf());
  }

  std::vector<Shelf>& shelves() { return shelves_; }
  const std::vector<Shelf>& shelves() const { return shelves_; }
  /// In the order of the module.
  const std::vector<Leaf*>& leaves() const { return leaves_; }

  template <class Visit>
  void for_each(const Visit& visit) {
    for (Shelf& shelf : shelves_) std::for_each(shelf.tracked.begin(), shelf.tracked.end(), visit);
  }

  bool holds(const Leaf& leaf) const {
    return std::binary_search(sorted_.begin(), sorted_.end(), &leaf, std::less<>{});
  }
  bool has_gradients() const {
    return std::any_of(leaves_.begin(), leaves_.end(), [](const Leaf* leaf) { return leaf->has_gradient(); });
  }
  void clear_gradients() const {
    for (Leaf* leaf : leaves_) leaf->clear_gradient();
  }

  /// Waits for the device.
  StepControl read_control() const {
    StepControl control;
    shelves_.front().memory().download(&control, shelves_.front().control.address(), sizeof control);
    return control;
  }
  void write_control(const StepControl& control) const {
    for (const Shelf& shelf : shelves_) shelf.memory().upload(shelf.control.address(), &control, sizeof control);
  }

 private:
  Shelf& shelf_for(const Array& array, const ShelfKernels& kernels) {
    Memory& memory = array.memory().home();
    for (Shelf& shelf : shelves_) {
      if (&shelf.memory() == &memory && shelf.dtype == array.dtype()) return shelf;
    }
    // A GPU is given a schedule's factors well ahead, because only it knows which of its steps were skipped.
    const std::vector<double> ones(memory.is_host() ? 1 : 2048, 1.0);
    shelves_.push_back({kernels, array.dtype(), Array(memory, DType::f64, {sizeof(StepControl) / sizeof(double)}),
                        Array::from_host(memory, DType::f64, {static_cast<Index>(ones.size())}, ones.data())});
    return shelves_.back();
  }

  std::vector<Shelf> shelves_;
  std::vector<Leaf*> leaves_;
  std::vector<Leaf*> sorted_;
};

}  // namespace sampan::detail
