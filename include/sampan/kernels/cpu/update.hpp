// The optimizer's write pass on the CPU: one job for all parameters, each array read and written once.
#pragma once

#include <algorithm>
#include <array>
#include <sampan/core/device.hpp>
#include <sampan/kernels/cpu/dispatch.hpp>
#include <sampan/kernels/cpu/flush_subnormals.hpp>
#include <sampan/kernels/cpu/parallel.hpp>
#include <sampan/kernels/problems/update.hpp>

namespace sampan::detail {
namespace cpu {

/// Updates the elements in `range`. A null `gradient` stands for zeros; otherwise it belongs to the first of them.
template <class T, class Program, class Prepared>
SAMPAN_NOINLINE void update_range(const Program& shared_program, const Prepared& shared_prepared,
                                  const UpdateTarget<T>& target, Range range, const T* gradient) {
  with_lanes<T>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, let the compiler hoist every constant out of the loop.
    const Program program = shared_program;
    const Prepared prepared = shared_prepared;
    T* const values = target.value + range.begin;
    T* const states = target.state + (Program::states > 0 ? range.begin : 0);
    const T* const gradients = gradient;
    const Index state_stride = target.state_stride;

    for_each_run<L>(range.size(), [&](auto run) SAMPAN_INLINE_LAMBDA {
      L value = run.load(values);
      L slope = gradients != nullptr ? run.load(gradients) : L(0);
      L state[Program::states + 1];  // NOLINT(modernize-avoid-c-arrays)
      SAMPAN_UNROLL
      for (int i = 0; i < Program::states; ++i) state[i] = run.load(states + i * state_stride);
      program.apply(prepared, value, slope, state);
      SAMPAN_UNROLL
      for (int i = 0; i < Program::states; ++i) run.store(states + i * state_stride, state[i]);
      run.store(values, value);
    });
  });
}

/// Updates this part's share of one parameter.
template <class T, class Program>
void update_share(const Update<T, Program>& update, const UpdateTarget<T>& target, int part, int parts) {
  const auto prepared = update.program.prepare(*update.lr, *target.updates + 1);
  const auto run = [&](Range range, const T* gradient) {
    if (range.size() > 0) update_range(update.program, prepared, target, range, gradient);
  };
  if (target.rows == nullptr) {
    const Range share = share_of(target.size, part, parts, 64);
    return run(share, target.gradient + share.begin);
  }

  const Index width = target.row_width;
  const Range share = share_of(target.size / width, part, parts);
  const std::int64_t* const end = target.rows + target.row_count;
  Index next = share.begin;
  for (const std::int64_t* row = std::lower_bound(target.rows, end, share.begin); row != end && *row < share.end;
       ++row) {
    run({next * width, *row * width}, nullptr);
    next = *row + 1;
    run({*row * width, next * width}, target.gradient + (row - target.rows) * width);
  }
  run({next * width, share.end * width}, nullptr);
}

}  // namespace cpu

template <class T, class Program>
void launch(Cpu /*device*/, const Update<T, Program>& update) {
  Index total = 0;
  for (const UpdateTarget<T>& target : update.targets) total += target.size;
  // Every parameter is split in the same way as the rows of its gradient were, so each core meets its own data.
  const int parts = cpu::part_count(total, 1 + Program::states);
  cpu::parallel_parts(parts, [&](int part) {
    const cpu::FlushSubnormals flush;
    for (const UpdateTarget<T>& target : update.targets) {
      if (target.size > 0) cpu::update_share(update, target, part, parts);
    }
  });
  for (const UpdateTarget<T>& target : update.targets) ++*target.updates;
}

}  // namespace sampan::detail
