// Linear maps along one axis, by a list that the host works out: what upsampling and adaptive pooling are made of.
#pragma once

#include <algorithm>
#include <concepts>
#include <numeric>
#include <sampan/engine/functors/along_axis.hpp>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/take_rows.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Adds `weight` times position `from` of the input to position `to` of the output.
struct Tap {
  Index to;
  Index from;
  double weight;
};

/// As functor::WeightedTaps, for a contiguous `x`.
template <Floating T, AnyDevice Device, class C>
Array weighted_sums(Device device, const Array& x, int axis, const std::vector<Index>& offsets,
                    const std::vector<Index>& sources, const std::vector<C>& weights) {
  if (const SegmentBlocks cut(offsets); !cut.empty()) {
    std::vector<Index> blocks(cut.terms.size() - 1);
    std::iota(blocks.begin(), blocks.end(), Index{0});
    const Array sums = weighted_sums<C>(device, converted<C, T>(device, x), axis, cut.terms, sources, weights);
    return converted<T, C>(device,
                           weighted_sums<C>(device, sums, axis, cut.blocks, blocks, std::vector<C>(blocks.size(), 1)));
  }
  const Index outputs = std::ssize(offsets) - 1;
  const Array device_offsets = index_array(device.memory(), offsets);
  const Array device_sources = index_array(device.memory(), sources);
  const Array device_weights = Array::from_host(device.memory(), dtype_of<C>, Dims{weights.size()}, weights.data());
  Array y = allocate<T>(device, x.dims().with(axis, outputs));
  const Index inner = x.dims().product(axis + 1, x.rank());
  launch(device, RowWise<C, functor::WeightedTaps<C, T>>{
                     {x.dims()[axis], outputs, inner, device_offsets.data<Index>(), device_sources.data<Index>(),
                      device_weights.data<C>(), x.data<T>(), y.data<T>()},
                     y.dims().product(0, axis + 1),
                     inner,
                     1 + std::ssize(sources) / (outputs + 1)});
  return y;
}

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
  const auto is_one = [](C weight) { return weight == 1; };
  if (std::ssize(taps) == outputs && std::ranges::adjacent_find(uses.offsets) == uses.offsets.end() &&
      std::ranges::all_of(weights, is_one)) {
    // Each output repeats one input.
    return pick<T>(device, picks_along("resample", x.dims(), axis, outputs, false), x,
                   index_array(device.memory(), sources), x.dims().with(axis, outputs));
  }
  using Read = std::conditional_t<std::same_as<Device, Cpu>, T, C>;  // a GPU has no 16-bit kernel for it
  return converted<T, Read>(
      device, weighted_sums<Read>(device, converted<Read, T>(device, x), axis, uses.offsets, sources, weights));
}

namespace op {

/// `resampled` with its gradient. Nothing checks the positions.
template <Floating T, AnyDevice Device>
struct Resample {
  using Result = ResultType<T, Device>;
  const char* name;
  int axis;
  Index outputs;
  std::vector<Tap> taps;

  void list_attributes(AttributeSink& sink) const {
    sink.take("axis, outputs", {axis, outputs});
    for (const Tap& tap : taps) sink.take("tap.to, tap.from, tap.weight", {tap.to, tap.from, tap.weight});
  }

  Array forward(ForwardStep& step) const {
    return resampled<T>(step.device<Device>(), step.input(0), axis, outputs, taps);
  }

  void backward(BackwardStep& step) const {
    std::vector<Tap> back = taps;
    for (Tap& tap : back) std::swap(tap.to, tap.from);
    step.give(0, resampled<T>(step.device<Device>(), step.gradient(), axis, step.dims(0)[axis], back));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Resample<float, Cpu>);

template <Floating T, AnyDevice Device>
Value resample(const char* operation, const Value& x, int axis, Index outputs, std::vector<Tap> taps) {
  return apply(op::Resample<T, Device>{operation, axis, outputs, std::move(taps)}, {&x});
}

}  // namespace sampan::detail
