// The parameters that one optimizer updates, with their state.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <sampan/tensor/members.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Marks a parameter as updated by one more optimizer for as long as it lives.
class Claim {
 public:
  explicit Claim(std::shared_ptr<Leaf> leaf) : leaf_(std::move(leaf)) { ++leaf_->optimizers; }
  Claim(Claim&&) noexcept = default;
  Claim& operator=(Claim&&) = delete;
  ~Claim() {
    if (leaf_ != nullptr) --leaf_->optimizers;
  }

  Leaf& leaf() const { return *leaf_; }

 private:
  std::shared_ptr<Leaf> leaf_;
};

struct OptimizedParameter {
  std::string name;
  Claim claim;
  // Both are made by the first update, so that a frozen parameter has neither.
  Array state;    ///< [states, stride]
  Array updates;  ///< int64
};

/// Parameters of one element type in one memory, which one launch updates.
struct ParameterShelf {
  using Run = void (*)(ParameterShelf& shelf, const void* program);

  Run run;
  Memory* memory;
  Array lr;  ///< double
  std::vector<OptimizedParameter> parameters;
};

/// A ParameterShelf::Run. It updates the parameters that have gradients, and consumes those.
template <Floating T, AnyDevice Device, class Program>
void update_shelf(ParameterShelf& shelf, const void* program) {
  const Device device = Device::owning(*shelf.memory);
  std::vector<UpdateTarget<T>> targets;
  targets.reserve(shelf.parameters.size());
  for (OptimizedParameter& parameter : shelf.parameters) {
    Leaf& leaf = parameter.claim.leaf();
    if (leaf.frozen || !leaf.has_gradient() || parameter.updates.defined()) continue;
    // The spare cache line keeps the arrays of a power-of-two size from meeting in the same cache sets.
    parameter.state = zeros<T>(device, {Program::states, round_up(leaf.value.size(), 32) + 32});
    parameter.updates = zeros<std::int64_t>(device, {});
  }
  for (const OptimizedParameter& parameter : shelf.parameters) {
    Leaf& leaf = parameter.claim.leaf();
    if (leaf.frozen || !leaf.has_gradient()) continue;
    leaf.settle_gradient(false);
    UpdateTarget<T>& target = targets.emplace_back(
        UpdateTarget<T>{leaf.value.size(), leaf.value.data<T>(), parameter.state.data<T>(), parameter.state.dims()[1],
                        parameter.updates.data<std::int64_t>(), leaf.gradient.data<T>()});
    if (!leaf.gradient.defined()) {
      const RowGradient& sparse = leaf.row_gradients.front();
      target.gradient = sparse.values.data<T>();
      target.rows = sparse.rows.data<std::int64_t>();
      target.row_count = sparse.rows.size();
      target.row_width = leaf.value.dims()[1];
    }
    leaf.value.storage().mark_changed();
  }
  launch(device, Update<T, Program>{*static_cast<const Program*>(program), shelf.lr.data<double>(), targets});
  for (const OptimizedParameter& parameter : shelf.parameters) parameter.claim.leaf().clear_gradient();
}

class ParameterSet {
 public:
  /// A tied parameter is taken once, under its first name.
  SAMPAN_NOINLINE void add(const std::string& name, const Value& parameter, ParameterShelf::Run run) {
    if (holds(*parameter.leaf())) return;
    Memory& memory = parameter.array.memory();
    auto shelf = std::find_if(shelves_.begin(), shelves_.end(), [&](const ParameterShelf& each) {
      return each.memory == &memory && each.parameters.front().claim.leaf().value.dtype() == parameter.array.dtype();
    });
    if (shelf == shelves_.end()) {
      shelves_.push_back({run, &memory, Array(memory, DType::f64, {}), {}});
      shelf = shelves_.end() - 1;
    }
    shelf->parameters.push_back({name, Claim(std::static_pointer_cast<Leaf>(parameter.node)), {}, {}});
    sorted_.insert(std::lower_bound(sorted_.begin(), sorted_.end(), parameter.leaf(), std::less<>{}), parameter.leaf());
  }

  bool empty() const { return shelves_.empty(); }
  bool holds(const Leaf& leaf) const {
    return std::binary_search(sorted_.begin(), sorted_.end(), &leaf, std::less<>{});
  }

  void set_lr(double lr) const {
    for (const ParameterShelf& shelf : shelves_) shelf.memory->upload(shelf.lr.address(), &lr, sizeof lr);
  }
  bool has_gradients() const {
    return std::any_of(sorted_.begin(), sorted_.end(), [](const Leaf* leaf) { return leaf->has_gradient(); });
  }
  void clear_gradients() const {
    for (Leaf* leaf : sorted_) leaf->clear_gradient();
  }
  void update(const void* program) {
    for (ParameterShelf& shelf : shelves_) shelf.run(shelf, program);
    ++*steps_;
    if (thread_context().replayables != nullptr) prepare_replay();
  }
  std::int64_t steps() const { return *steps_; }

 private:
  /// Also keeps alive all the memory that the captured update uses.
  struct ReplayedUpdate final : Replayable {
    void replay() const override {
      ++*steps;
      for (const Array& array : arrays) array.storage().mark_changed();
    }

    std::shared_ptr<std::int64_t> steps;
    std::vector<Array> arrays;
  };

  SAMPAN_NOINLINE void prepare_replay() const {
    const auto replayed = std::make_shared<ReplayedUpdate>();
    replayed->steps = steps_;
    for (const ParameterShelf& shelf : shelves_) {
      replayed->arrays.push_back(shelf.lr);
      for (const OptimizedParameter& parameter : shelf.parameters) {
        if (!parameter.updates.defined() || parameter.claim.leaf().frozen) continue;
        replayed->arrays.insert(replayed->arrays.end(),
                                {parameter.claim.leaf().value, parameter.state, parameter.updates});
      }
    }
    thread_context().replayables->push_back(replayed);
  }

  std::shared_ptr<std::int64_t> steps_ = std::make_shared<std::int64_t>(0);
  std::vector<ParameterShelf> shelves_;
  std::vector<Leaf*> sorted_;
};

[[noreturn]] inline void report_unowned(const Leaf& leaf) {
  fail<AutogradError>("optimizer: the loss depends on a parameter of ", leaf.value.dims(),
                      " that belongs to no optimizer, and would never be trained. List it in SAMPAN_MEMBERS, and make "
                      "the optimizer after the model is assigned and tied; or freeze it; or call "
                      "allow_unowned_parameters()");
}

}  // namespace sampan::detail
