// The optimizer's write pass on a GPU: one launch over the elements of all parameters, after a tiny one that counts
// the update and works out each parameter's constants. The rate and the counts are read from the GPU's memory, so a
// captured step follows them.
#pragma once

#include <sampan/kernels/cuda/for_each.cuh>
#include <sampan/kernels/lane.hpp>
#include <sampan/kernels/problems/update.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {
namespace nvidia {

/// A parameter, and the first of the launch's threads that belongs to it.
template <class T>
struct PlacedTarget {
  UpdateTarget<T> target;
  Index first;
};

template <class T, class Program>
struct UpdatePlan {
  using Prepared = decltype(std::declval<const Program&>().prepare(0.0, std::int64_t{1}));

  Program program;
  const double* lr;
  const PlacedTarget<T>* targets;
  Index target_count;
  Prepared* prepared;
  const Fault* fault;
};

template <class T, class Program>
struct PrepareUpdate : UpdatePlan<T, Program> {
  SAMPAN_DEVICE void operator()(Index i) const {
    if (this->fault->raised == 0)
      this->prepared[i] = this->program.prepare(*this->lr, ++*this->targets[i].target.updates);
  }
};

/// The gradient of element `at`; zero if its row is not among those of a sparse one.
template <class T>
SAMPAN_HD T gradient_at(const UpdateTarget<T>& target, Index at) {
  if (target.rows == nullptr) return target.gradient[at];
  const Index row = at / target.row_width;
  Index low = 0;
  for (Index high = target.row_count; low < high;) {
    const Index middle = (low + high) / 2;
    if (target.rows[middle] < row) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const bool present = low < target.row_count && target.rows[low] == row;
  return present ? target.gradient[low * target.row_width + (at - row * target.row_width)] : T{0};
}

template <class T, class Program>
struct ApplyUpdate : UpdatePlan<T, Program> {
  SAMPAN_DEVICE void operator()(Index thread) const {
    if (this->fault->raised != 0) return;
    Index owner = 0;  // the last target that starts at or before this thread
    for (Index beyond = this->target_count; beyond - owner > 1;) {
      const Index middle = (owner + beyond) / 2;
      (this->targets[middle].first <= thread ? owner : beyond) = middle;
    }
    const UpdateTarget<T>& target = this->targets[owner].target;
    const Index at = thread - this->targets[owner].first;
    if (at >= target.size) return;

    Lane<T> value = target.value[at];
    Lane<T> gradient = gradient_at(target, at);
    Lane<T> state[Program::states + 1];  // NOLINT(modernize-avoid-c-arrays)
    for (int i = 0; i != Program::states; ++i) state[i] = target.state[i * target.state_stride + at];
    this->program.apply(this->prepared[owner], value, gradient, state);
    for (int i = 0; i != Program::states; ++i) target.state[i * target.state_stride + at] = state[i].value;
    target.value[at] = value.value;
  }
};

}  // namespace nvidia

template <class T, class Program>
void launch(Cuda device, const Update<T, Program>& update) {
  using Plan = nvidia::UpdatePlan<T, Program>;
  std::vector<nvidia::PlacedTarget<T>> placed;
  placed.reserve(update.targets.size());
  Index threads = 0;
  for (const UpdateTarget<T>& target : update.targets) {
    placed.push_back({target, threads});
    threads += round_up(target.size, 32);  // so that a warp stays within one parameter, on aligned addresses
  }

  nvidia::Gpu& gpu = device.memory();
  const auto count = static_cast<Index>(placed.size());
  const Scratch<nvidia::PlacedTarget<T>> table(count, gpu);
  const Scratch<typename Plan::Prepared> prepared(count, gpu);
  gpu.upload(table.data(), placed.data(), placed.size() * sizeof(nvidia::PlacedTarget<T>));
  const Plan plan{update.program, update.lr, table.data(), count, prepared.data(), gpu.fault()};
  // Together, so that another thread's fault cannot come between the two.
  const nvidia::Gpu::Turn turn(gpu);
  nvidia::for_each_index(device, count, nvidia::PrepareUpdate<T, Program>{plan});
  nvidia::for_each_index(device, threads, nvidia::ApplyUpdate<T, Program>{plan});
}

}  // namespace sampan::detail
