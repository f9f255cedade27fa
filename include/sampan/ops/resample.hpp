// Linear maps along one axis, by a list that the host works out: what upsampling, adaptive pooling and mirrored
// padding are made of.
#pragma once

#include <sampan/engine/functors/along_axis.hpp>
#include <sampan/ops/take_rows.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Adds `weight` times position `from` of the input to position `to` of the output.
struct Tap {
  Index to;
  Index from;
  double weight;
};

template <Floating T, AnyDevice Device>
SAMPAN_NOINLINE Array resampled(Device device, const Array& x, int axis, Index outputs, const std::vector<Tap>& taps) {
  using C = Compute<T>;
  std::vector<Index> targets;
  targets.reserve(taps.size());
  for (const Tap& tap : taps) targets.push_back(tap.to);
  const RowUses uses(targets, outputs);
  std::vector<Index> sources;
  std::vector<C> weights;
  for (const Index place : uses.places) {
    sources.push_back(taps[place].from);
    weights.push_back(static_cast<C>(taps[place].weight));
  }

  const Array device_offsets = index_array(device.memory(), uses.offsets);
  const Array device_sources = index_array(device.memory(), sources);
  const Array device_weights = Array::from_host(device.memory(), dtype_of<C>, Dims{weights.size()}, weights.data());
  const Array wide = converted<C, T>(device, x);
  const Array y = allocate<C>(device, x.dims().with(axis, outputs));
  const Index inner = x.dims().product(axis + 1, x.rank());
  launch(device, RowWise<C, functor::WeightedTaps<C>>{
                     {x.dims()[axis], outputs, inner, device_offsets.data<Index>(), device_sources.data<Index>(),
                      device_weights.data<C>(), wide.data<C>(), y.data<C>()},
                     y.dims().product(0, axis + 1),
                     inner,
                     1 + std::ssize(taps) / (outputs + 1)});
  return converted<T, C>(device, y);
}

/// `resampled` with its gradient. Nothing checks the positions.
template <Floating T, AnyDevice Device>
Value resample(const char* operation, const Value& x, int axis, Index outputs, std::vector<Tap> taps) {
  const Device device = device_of<Device>(operation, x.array);
  const Array y = resampled<T>(device, x.array, axis, outputs, taps);
  for (Tap& tap : taps) std::swap(tap.to, tap.from);
  return record<T, Device>(operation, y, {&x}, {},
                           [device, axis, inputs = x.dims()[axis], back = std::move(taps)](BackwardStep& step) {
                             step.give(0, resampled<T>(device, step.gradient(), axis, inputs, back));
                           });
}

}  // namespace sampan::detail
