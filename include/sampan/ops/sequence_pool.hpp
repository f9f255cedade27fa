// One vector for each sequence: of its items, or of the table rows that its ids name.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <sampan/ops/embedding.hpp>
#include <sampan/ops/ragged.hpp>
#include <vector>

namespace sampan {

/// Each gives zeros for an empty sequence.
enum class SequencePooling : std::uint8_t {
  sum,
  mean,
  sqrt,  ///< the sum over the square root of the length
  max,   ///< the first of equals gets the gradient
  first,
  last
};

namespace detail {
template <std::floating_point C, AnyDevice Device>
Value sequence_pool_value(const Value& values, const Lengths& lengths, SequencePooling pooling);
template <std::floating_point C, AnyDevice Device>
Value embedding_bag_value(const Value& table, const Value& ids, const Lengths& lengths, SequencePooling pooling);

/// Weights do not say how they were pooled, and the libraries that they come from differ.
SequencePooling stated_pooling(const char* operation, std::optional<SequencePooling> pooling);
}  // namespace detail

/// [sequences, Item...].
template <AnyRagged X>
typename X::Values sequence_pool(const X& x, SequencePooling pooling) {
  using T = typename X::ElementType;
  static_assert(Floating<T>, "sequence_pool needs floating-point items");
  const auto wide = cast<Compute<T>>(x.values());
  return cast<T>(detail::tensor_like<decltype(cast<Compute<T>>(x.values()))>(
      detail::sequence_pool_value<Compute<T>, typename X::DeviceType>(detail::value_of(wide), x.lengths(), pooling)));
}

/// The rows of `table` [count, width] for each id.
template <AnyRagged Ids, FloatingTensor Table>
auto embedding(const Ids& ids, const Table& table) {
  return ids.with_values(embedding(ids.values(), table));
}

/// `sequence_pool(embedding(ids, table), pooling)` as one operation: [sequences, width]. If the table is a parameter,
/// its gradient is row-sparse. The pooling must be stated.
template <AnyRagged Ids, FloatingTensor Table>
auto embedding_bag(const Ids& ids, const Table& table, std::optional<SequencePooling> pooling = {}) {
  using T = detail::ElementOf<Table>;
  detail::require_rank<diagnostic::EmbeddingTable, 2, Table::rank>();
  static_assert(Ids::ItemShape::rank == 0, "embedding_bag needs one id for each item");
  static_assert(std::floating_point<T>, "the table is float or double; cast the result instead");
  return detail::tensor_like<Table, detail::WithExtent<detail::ShapeOf<Table>, 0, dyn>>(
      detail::embedding_bag_value<T, detail::DeviceOf<Table>>(detail::value_of(table),
                                                              detail::positions_for<Table>(ids.values()), ids.lengths(),
                                                              detail::stated_pooling("embedding_bag", pooling)));
}

/// For ids [sequences, length].
template <AnyTensor Ids, FloatingTensor Table>
auto embedding_bag(const Ids& ids, const Table& table, std::optional<SequencePooling> pooling = {}) {
  return embedding_bag(to_ragged(ids), table, pooling);
}

namespace detail {

inline bool is_summing(SequencePooling pooling) { return pooling <= SequencePooling::sqrt; }

/// The sequence of each row.
Array owners_of(Memory& memory, const Lengths& lengths);

namespace op {

/// Turns sums into means, or divides them by the root of the length.
template <std::floating_point C, AnyDevice Device>
struct ScaleSums {
  using Result = ResultType<C, Device>;
  static constexpr const char* name = "pooling";
  SequencePooling pooling;
  Lengths lengths;
  SAMPAN_ATTRIBUTES(pooling, lengths.offsets())
  Array column{};  ///< the factors; forward fills it

  Array forward(ForwardStep& step) {
    const auto device = step.device<Device>();
    const Array& sums = step.input(0);
    std::vector<C> factors;
    for (Index i = 0; i < lengths.size(); ++i) {
      const auto length = static_cast<double>(std::max<Index>(lengths[i], 1));
      factors.push_back(convert<C>(1 / (pooling == SequencePooling::mean ? length : std::sqrt(length))));
    }
    column = Array::from_host(device.memory(), dtype_of<C>, collapsed(sums.dims(), ~AxisSet{1}), factors.data());
    return map<C>(device, sums.dims(), functor::Multiply{}, sums, column);
  }

  void backward(BackwardStep& step) const {
    step.give(0, map<C>(step.device<Device>(), step.dims(0), functor::Multiply{}, step.gradient(), column));
  }
};

template <std::floating_point C, AnyDevice Device>
struct SequenceSum {
  using Result = ResultType<C, Device>;
  static constexpr const char* name = "sequence_pool";
  Lengths lengths;
  SAMPAN_ATTRIBUTES(lengths.offsets())

  Array forward(ForwardStep& step) const {
    return segment_sums<C>(step.device<Device>(), step.input(0), lengths.offsets(), {});
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    step.give(0, taken_rows<C>(device, step.gradient(), owners_of(device.memory(), lengths)));
  }
};

template <std::floating_point C, AnyDevice Device>
struct SequenceMax {
  using Result = ResultType<C, Device>;
  static constexpr const char* name = "sequence_pool";
  Lengths lengths;
  SAMPAN_ATTRIBUTES(lengths.offsets())
  Array offsets{};  ///< on the device; forward fills it

  Array forward(ForwardStep& step) {
    const auto device = step.device<Device>();
    offsets = index_array(device.memory(), lengths.offsets());
    const Array x = contiguous<C>(device, step.input(0));
    Array y = allocate<C>(device, x.dims().with(0, lengths.size()));
    run(device, functor::SegmentMax<C>{row_width(x.dims()), offsets.data<Index>(), x.data<C>(), y.data<C>()});
    step.keep({&x, &y});
    return y;
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    Array dx = allocate<C>(device, step.dims(0));
    run(device, functor::SegmentMaxBackward<C>{row_width(dx.dims()), offsets.data<Index>(), step.kept(0).data<C>(),
                                               step.kept(1).data<C>(), step.gradient().data<C>(), dx.data<C>()});
    step.give(0, std::move(dx));
  }

  template <class Body>
  void run(Device device, const Body& body) const {
    launch(device, RowWise<C, Body>{body, lengths.size(), body.width, 1 + 2 * lengths.total() / (lengths.size() + 1)});
  }
};

/// The sums, of the table and the ids. No row of the table is copied, in either direction: the gradient names, for each
/// id, the row of its sequence.
template <std::floating_point C, AnyDevice Device>
struct EmbeddingBag {
  using Result = ResultType<C, Device>;
  static constexpr const char* name = "embedding_bag";
  Lengths lengths;
  SAMPAN_ATTRIBUTES(lengths.offsets())

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& table = step.input(0);
    const Array& ids = step.input(1);
    Picks picks = picks_along(name, table.dims(), 0, ids.size(), false);
    picks.positions = ids.data<std::int64_t>();
    launch(device, CheckPicks{picks});
    step.keep({&ids});
    return segment_sums<C>(device, table, lengths.offsets(), ids);
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const RowGradient rows{step.kept(0).copied_to(device.memory()), step.gradient(),
                           owners_of(device.memory(), lengths)};
    if (step.takes_rows(0)) return step.give_rows(0, rows, settle_row_gradients<C, Device>);
    Array dense = zeros<C>(device, step.dims(0));
    add_row_gradient<C>(device, dense, rows);
    step.give(0, std::move(dense));
  }
};

}  // namespace op

template <std::floating_point C, AnyDevice Device>
Value scaled_sums(const Value& sums, const Lengths& lengths, SequencePooling pooling) {
  return pooling == SequencePooling::sum ? sums : apply(op::ScaleSums<C, Device>{pooling, lengths}, {&sums});
}

template <std::floating_point C, AnyDevice Device>
Value sequence_pool_value(const Value& values, const Lengths& lengths, SequencePooling pooling) {
  if (pooling == SequencePooling::max) return apply(op::SequenceMax<C, Device>{lengths}, {&values});
  if (is_summing(pooling)) {
    return scaled_sums<C, Device>(apply(op::SequenceSum<C, Device>{lengths}, {&values}), lengths, pooling);
  }
  std::vector<Index> ends;
  for (Index i = 0; i < lengths.size(); ++i) {
    const Index item = pooling == SequencePooling::first ? 0 : lengths[i] - 1;
    ends.push_back(lengths[i] > 0 ? lengths.offsets()[i] + item : -1);
  }
  return take_rows<C, Device>("sequence_pool", values, std::move(ends));
}
SAMPAN_PREBUILT(Value sequence_pool_value<float, Cpu>(const Value&, const Lengths&, SequencePooling));

template <std::floating_point C, AnyDevice Device>
Value embedding_bag_value(const Value& table, const Value& ids, const Lengths& lengths, SequencePooling pooling) {
  if (!is_summing(pooling)) {
    return sequence_pool_value<C, Device>(embedding_value<C, Device>(table, ids), lengths, pooling);
  }
  const RemoteMemory::Rows rows = rows_at_hand<C, Device>(table, ids);
  return scaled_sums<C, Device>(apply(op::EmbeddingBag<C, Device>{lengths}, {&rows.table, &rows.ids}), lengths,
                                pooling);
}
SAMPAN_PREBUILT(Value embedding_bag_value<float, Cpu>(const Value&, const Value&, const Lengths&, SequencePooling));

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/sequence_pool.ipp>
#endif
