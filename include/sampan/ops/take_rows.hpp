// Rearranging rows by lists that the host works out: what padding, windows and packing by time step are made of.
#pragma once

#include <algorithm>
#include <numeric>
#include <sampan/engine/functors/segments.hpp>
#include <sampan/engine/long_sum.hpp>
#include <sampan/tensor/tensor.hpp>
#include <span>
#include <utility>
#include <vector>

namespace sampan::detail {

Array index_array(Memory& memory, std::span<const Index> indices);

/// The number of elements for each position of the first axis.
inline Index row_width(const Dims& dims) { return dims.product(1, dims.rank()); }

/// Row i of the result is row `positions[i]` of `x`, or all `filler` if that is negative.
template <Element T, AnyDevice Device>
SAMPAN_NOINLINE Array taken_rows(Device device, const Array& x, const Array& positions, T filler = T{}) {
  const Array source = contiguous<T>(device, x);
  Array y = allocate<T>(device, x.dims().with(0, positions.size()));
  launch(device, TakeRows<T>{positions.size(), row_width(x.dims()), positions.data<Index>(), source.data<T>(), filler,
                             y.data<T>()});
  return y;
}

/// Segments cut into blocks, so that a long one can be added up in two stages and keep its precision.
struct SegmentBlocks {
  explicit SegmentBlocks(std::span<const Index> offsets);

  /// Whether every segment is short, in which case both lists are empty.
  bool empty() const { return terms.empty(); }

  std::vector<Index> terms;   ///< the offsets of the blocks among the terms
  std::vector<Index> blocks;  ///< the offsets of the segments among the blocks
};

/// As functor::SegmentSum. `rows` may be absent.
template <Floating T, AnyDevice Device>
SAMPAN_NOINLINE Array segment_sums(Device device, const Array& x, std::span<const Index> offsets, const Array& rows) {
  using C = Compute<T>;
  const Index count = std::ssize(offsets) - 1;
  const Index width = row_width(x.dims());
  const Array wide = converted<C, T>(device, x);
  if (const SegmentBlocks cut(offsets); !cut.empty()) {
    const Array sums = segment_sums<C>(device, wide, cut.terms, rows);
    return converted<T, C>(device, segment_sums<C>(device, sums, cut.blocks, {}));
  }
  const Array bounds = index_array(device.memory(), offsets);
  const Array y = allocate<C>(device, x.dims().with(0, count));
  launch(device, RowWise<C, functor::SegmentSum<C>>{
                     {width, count, bounds.data<Index>(), rows.data<Index>(), x.dims()[0], wide.data<C>(), y.data<C>()},
                     count,
                     width,
                     1 + offsets.back() / (count + 1)});
  return converted<T, C>(device, y);
}

/// For each of some rows, the places of a list that name it.
struct RowUses {
  RowUses(const std::vector<Index>& positions, Index rows);

  std::vector<Index> offsets;
  std::vector<Index> places;
};

namespace op {

/// `taken_rows` with its gradient. Nothing checks the positions.
template <Element T, AnyDevice Device>
struct Take {
  using Result = ResultType<T, Device>;
  const char* name;
  std::vector<Index> positions;
  T filler;

  void list_attributes(AttributeSink& sink) const {
    sink.take("positions, filler", {positions, convert<double>(filler)});
  }

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    return taken_rows<T>(device, step.input(0), index_array(device.memory(), positions), filler);
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const RowUses uses(positions, step.dims(0)[0]);
    step.give(0, segment_sums<T>(device, step.gradient(), uses.offsets, index_array(device.memory(), uses.places)));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Take<float, Cpu>);

template <Element T, AnyDevice Device>
Value take_rows(const char* operation, const Value& x, std::vector<Index> positions, T filler = T{}) {
  return apply(op::Take<T, Device>{operation, std::move(positions), filler}, {&x});
}

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/take_rows.ipp>
#endif
