// The bodies of optim/parameter_set.hpp.
#pragma once

#include <sampan/optim/parameter_set.hpp>

namespace sampan::detail {

SAMPAN_BODY Claim::Claim(std::shared_ptr<Leaf> leaf) : leaf_(std::move(leaf)) {
  if (leaf_ != nullptr) ++leaf_->optimizers;
}

SAMPAN_BODY Claim::~Claim() {
  if (leaf_ != nullptr) --leaf_->optimizers;
}

SAMPAN_BODY bool Tracked::is_seen_by(const PolicyInfo& policy) const {
  return (settings.excluded & policy.bit) == 0 && (leaf() != nullptr || policy.stage == optim::Stage::averager);
}

SAMPAN_BODY bool Tracked::is_averaged(const StateLayout& layout) const {
  return scalars.defined() && std::ranges::any_of(layout.policies, [&](const PolicyInfo& policy) {
           return policy.stage == optim::Stage::averager && is_seen_by(policy);
         });
}

SAMPAN_BODY double Tracked::updates() const {
  double count = 0;
  if (scalars.defined()) scalars.memory().download(&count, scalars.address(), sizeof count);
  return count;
}

SAMPAN_BODY SAMPAN_NOINLINE Array Tracked::slot_of(const Array& all, int slot) const {
  const std::uint64_t absent = all.storage().is_remote() ? 0 : absent_states;
  if (((absent >> slot) & 1U) != 0) return value;
  return all.view(value.dims(), contiguous_strides(value.dims()), state_position(slot, absent) * all.dims()[1]);
}

SAMPAN_BODY Dims Tracked::state_dims(const StateLayout& layout) const {
  int states = layout.states;
  for (const PolicyInfo& policy : layout.policies) {
    if (leaf() == nullptr && policy.stage != optim::Stage::averager) states = policy.first_state;
  }
  // The spare cache line keeps the arrays of a power-of-two size from meeting in the same cache sets.
  return {states, round_up(value.size(), 32) + 32};
}

SAMPAN_BODY std::uint64_t Tracked::unused_states(const StateLayout& layout) const {
  std::uint64_t mask = 0;
  int end = layout.states;
  for (const PolicyInfo& policy : layout.policies) {
    if (!is_seen_by(policy)) mask |= (std::uint64_t{1} << end) - (std::uint64_t{1} << policy.first_state);
    end = policy.first_state;
  }
  return mask;
}

SAMPAN_BODY SAMPAN_NOINLINE Array Tracked::fresh_state(const StateLayout& layout, std::uint64_t absent) const {
  return Array::zeros(value.memory(), value.dtype(), state_dims(layout).with(0, state_position(layout.states, absent)));
}

SAMPAN_BODY SAMPAN_NOINLINE void Tracked::fit_state(const StateLayout& layout) {
  if (!scalars.defined()) return restart(layout);
  const std::uint64_t absent = unused_states(layout);
  if (absent == absent_states || remote_state.defined()) return;
  const Array fresh = fresh_state(layout, absent);
  for (const PolicyInfo& policy : layout.policies) {
    for (int own = 0; own < std::ssize(policy.state) && is_seen_by(policy); ++own) {
      const int slot = policy.first_state + own;
      // In a job, an exclusion can end: the leading trainer's groups count.
      if (((absent_states >> slot) & 1U) != 0 && own >= policy.copies) continue;
      fresh.view({value.size()}, {1}, state_position(slot, absent) * fresh.dims()[1]).overwrite(slot_of(state, slot));
    }
  }
  state = fresh;
  absent_states = absent;
}

SAMPAN_BODY SAMPAN_NOINLINE void Tracked::restart(const StateLayout& layout) {
  if (scalars.defined()) {
    for (const Array* array : {&state, &scalars}) array->memory().zero(array->address(), array->bytes());
  } else {
    absent_states = unused_states(layout);
    state = fresh_state(layout, absent_states);
    scalars = Array::zeros(value.memory(), DType::f64, {layout.scalars});
  }
  for (const PolicyInfo& policy : layout.policies) {
    for (int copy = 0; copy < policy.copies && is_seen_by(policy); ++copy) {
      slot_of(state, policy.first_state + copy).overwrite(value);
    }
  }
}

SAMPAN_BODY SAMPAN_NOINLINE void Tracked::follow_write(const StateLayout& layout) {
  // Parameter servers follow the writes to what they keep.
  if (!version || *version == value.storage().version() || !scalars.defined() || remote_state.defined()) return;
  version = value.storage().version();
  // A skipped step leaves state without an update.
  if (value.memory().is_host() && updates() == 0) return restart(layout);
  for (const PolicyInfo& policy : layout.policies) {
    if (policy.copies == 0 || policy.stage == optim::Stage::averager || !is_seen_by(policy)) continue;
    slot_of(state, policy.first_state).overwrite(value);
  }
}

SAMPAN_BODY UpdateTarget Tracked::target() const {
  UpdateTarget result{value.size(),           value.address(), state.address(), state.dims()[1],
                      scalars.data<double>(), nullptr,         settings};
  result.name = name();
  result.absent_states = absent_states;
  if (leaf() == nullptr || !is_due()) {
    result.row_width = 1;  // all its rows are absent
    result.settings.is_buffer = true;
    result.is_idle = leaf() != nullptr;
  } else if (leaf()->gradient.defined()) {
    result.gradient = leaf()->gradient.address();
  } else {
    const RowGradient& sparse = leaf()->row_gradients.front();
    result.gradient = sparse.values.address();
    result.rows = sparse.rows.data<std::int64_t>();
    result.row_count = sparse.rows.size();
    result.row_width = value.dims()[1];
    if (sparse.summands.defined()) {
      result.summands = sparse.summands.address();
      result.summand_count = sparse.summands.size();
      result.term_count = sparse.term_count;
    }
  }
  return result;
}

SAMPAN_BODY SAMPAN_NOINLINE Array Shelf::control_field(std::size_t offset) const {
  return control.view({}, {}, static_cast<Index>(offset / sizeof(double)));
}

SAMPAN_BODY SAMPAN_NOINLINE void ParameterSet::add(const std::string& name, const Value& tensor, const Dims& file_axes,
                                                   const ShelfKernels& kernels) {
  Shelf& shelf = shelf_for(tensor.array, kernels);
  const auto [place, is_new] = positions_.try_emplace(&tensor.array.storage(), shelf.tracked.size());
  if (!is_new) return shelf.tracked[place->second].names.push_back(name);
  shelf.tracked.push_back({{name},
                           tensor.array,
                           file_axes,
                           Claim(std::static_pointer_cast<Leaf>(tensor.node)),
                           {.is_buffer = tensor.leaf() == nullptr}});
  shelf.tracked.back().version = tensor.array.storage().version();
  if (!shelf.memory().is_host()) shelf.tracked.back().lasting_name = lasting_copy(name);
  if (tensor.leaf() == nullptr) return;
  leaves_.push_back(tensor.leaf());
}

SAMPAN_BODY bool ParameterSet::holds(const Leaf& leaf) const {
  const auto place = positions_.find(&leaf.value.storage());
  return place != positions_.end() && std::ranges::any_of(shelves_, [&](const Shelf& shelf) {
           return place->second < shelf.tracked.size() && shelf.tracked[place->second].leaf() == &leaf;
         });
}

SAMPAN_BODY bool ParameterSet::has_gradients() const {
  return std::any_of(leaves_.begin(), leaves_.end(), [](const Leaf* leaf) { return leaf->has_gradient(); });
}

SAMPAN_BODY SAMPAN_NOINLINE void ParameterSet::clear_gradients() const {
  for (Leaf* leaf : leaves_) leaf->clear_gradient();
}

SAMPAN_BODY SAMPAN_NOINLINE StepControl ParameterSet::read_control() const {
  StepControl control;
  shelves_.front().memory().download(&control, shelves_.front().control.address(), sizeof control);
  return control;
}

SAMPAN_BODY SAMPAN_NOINLINE void ParameterSet::write_control(const StepControl& control) const {
  for (const Shelf& shelf : shelves_) shelf.memory().upload(shelf.control.address(), &control, sizeof control);
}

SAMPAN_BODY SAMPAN_NOINLINE Shelf& ParameterSet::shelf_for(const Array& array, const ShelfKernels& kernels) {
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

}  // namespace sampan::detail
