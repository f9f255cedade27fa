// The parameters that one optimizer updates, with their state.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <sampan/optim/policy_traits.hpp>
#include <sampan/tensor/members.hpp>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace sampan::detail {

/// A copy that lives until the process ends. Equal names share one.
SAMPAN_SHARED inline const char* lasting_copy(const std::string& name) {
  struct Names {
    std::mutex mutex;
    std::unordered_set<std::string> all;
  };
  static Names& names = *new Names;
  const std::lock_guard lock(names.mutex);
  return names.all.insert(name).first->c_str();
}

/// Marks a parameter as updated by one more optimizer for as long as it lives.
class Claim {
 public:
  explicit Claim(std::shared_ptr<Leaf> leaf);
  Claim(Claim&&) noexcept = default;
  Claim& operator=(Claim&&) = delete;
  ~Claim();

  Leaf* leaf() const { return leaf_.get(); }

 private:
  std::shared_ptr<Leaf> leaf_;
};

/// What a Program keeps for each parameter.
struct StateLayout {
  std::vector<PolicyInfo> policies;  ///< in the order in which they run
  int states;
  int scalars;
  int passes;  ///< that read; without sums there is one, for the check alone
  bool has_sums;
};

/// A parameter, or a buffer that averagers follow.
struct Tracked {
  std::vector<std::string> names;  ///< several if it is tied
  Array value;
  Dims file_axes;
  Claim claim;
  ParameterSettings settings{};
  // Both are made by the first update, so that a frozen parameter has neither.
  Array state{};                    ///< [states, stride]
  Array scalars{};                  ///< double
  std::uint64_t absent_states = 0;  ///< as in state_position
  // The weighted gradients of an unfinished group.
  Array merged{};
  std::vector<RowGradient> merged_rows{};
  Array remote_state{};                    ///< stands for `state` where parameter servers keep it
  std::optional<std::uint64_t> version{};  ///< of the value, as the optimizer left it; absent if any will do
  const char* lasting_name = nullptr;      ///< on a GPU, which may report an error after the optimizer is gone

  /// Null for a buffer.
  Leaf* leaf() const { return claim.leaf(); }
  const char* name() const { return lasting_name != nullptr ? lasting_name : names.front().c_str(); }
  bool is_due() const { return leaf() == nullptr || (!leaf()->frozen && leaf()->has_gradient()); }
  bool is_seen_by(const PolicyInfo& policy) const;
  /// Whether it has an average to keep up, also in a step in which it is not due.
  bool is_averaged(const StateLayout& layout) const;
  /// How many it has had. Waits for the device.
  double updates() const;
  /// One of the arrays in `state` or `remote_state`. The value stands in for one that is absent.
  Array slot_of(const Array& all, int slot) const;
  /// With none absent.
  Dims state_dims(const StateLayout& layout) const;
  /// The slots of the policies that pass over it, as a mask.
  std::uint64_t unused_states(const StateLayout& layout) const;

  /// Zeros, without the `absent` slots.
  Array fresh_state(const StateLayout& layout, std::uint64_t absent) const;

  /// Gives it state if it has none, with arrays for just the policies that see it now.
  void fit_state(const StateLayout& layout);

  /// Gives it the state of a parameter that has had no update.
  void restart(const StateLayout& layout);

  /// If something else has written the value, restarts the copies that would pull it back, such as Lookahead's.
  void follow_write(const StateLayout& layout);

  /// If it is due, its gradient must be settled.
  UpdateTarget target() const;
};

struct Shelf;

/// The code that knows a shelf's element type and device, and the Program.
struct ShelfKernels {
  void (*measure)(const Shelf& shelf, const void* program, const StepTables& tables, int pass) = nullptr;
  void (*check)(const Shelf& shelf, const StepTables& tables) = nullptr;
  void (*mark)(const Shelf& shelf, const MarkNonFinite<double>& problem) = nullptr;
  void (*update)(const Shelf& shelf, const void* program, const StepTables& tables, const Scaling& scaling,
                 Reporting reporting) = nullptr;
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
  Array control_field(std::size_t offset) const;
};

class ParameterSet {
 public:
  /// A tied tensor is taken once, and saved under its first name.
  void add(const std::string& name, const Value& tensor, const Dims& file_axes, const ShelfKernels& kernels);

  std::vector<Shelf>& shelves() { return shelves_; }
  const std::vector<Shelf>& shelves() const { return shelves_; }
  /// In the order of the module.
  const std::vector<Leaf*>& leaves() const { return leaves_; }

  template <class Visit>
  void for_each(const Visit& visit) {
    for (Shelf& shelf : shelves_) std::for_each(shelf.tracked.begin(), shelf.tracked.end(), visit);
  }

  bool holds(const Leaf& leaf) const;
  bool has_gradients() const;
  void clear_gradients() const;

  /// Waits for the device.
  StepControl read_control() const;
  void write_control(const StepControl& control) const;

 private:
  Shelf& shelf_for(const Array& array, const ShelfKernels& kernels);

  std::vector<Shelf> shelves_;
  std::vector<Leaf*> leaves_;
  std::unordered_map<const Storage*, std::size_t> positions_;  ///< each on its own shelf
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/parameter_set.ipp>
#endif
