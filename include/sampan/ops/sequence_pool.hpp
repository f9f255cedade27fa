// One vector for each sequence: of its items, or of the table rows that its ids name.
#pragma once

#include <cmath>
#include <cstdint>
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

inline bool is_summing(SequencePooling pooling) { return pooling <= SequencePooling::sqrt; }

/// The sequence of each row.
inline Array owners_of(Memory& memory, const Lengths& lengths) {
  std::vector<Index> owners;
  owners.reserve(static_cast<std::size_t>(lengths.total()));
  for (Index i = 0; i < lengths.size(); ++i) owners.insert(owners.end(), static_cast<std::size_t>(lengths[i]), i);
  return index_array(memory, owners);
}

template <Floating C, AnyDevice Device>
Value scaled_sums(const Value& sums, const Lengths& lengths, SequencePooling pooling) {
  if (pooling == SequencePooling::sum) return sums;
  std::vector<C> factors;
  for (Index i = 0; i < lengths.size(); ++i) {
    const auto length = static_cast<double>(std::max<Index>(lengths[i], 1));
    factors.push_back(convert<C>(1 / (pooling == SequencePooling::mean ? length : std::sqrt(length))));
  }
  const Device device = device_of<Device>("pooling", sums.array);
  const Array column =
      Array::from_host(device.memory(), dtype_of<C>, collapsed(sums.dims(), ~AxisSet{1}), factors.data());
  const auto scale = [=](const Array& rows) { return map<C>(device, rows.dims(), functor::Multiply{}, rows, column); };
  return record<C, Device>("pooling", scale(sums.array), {&sums}, {},
                           [scale](BackwardStep& step) { step.give(0, scale(step.gradient())); });
}

template <std::floating_point C, AnyDevice Device>
Value sequence_max(Device device, const Value& values, const Lengths& lengths) {
  const Index count = lengths.size();
  const Index width = row_width(values.dims());
  const Index work = 1 + 2 * lengths.total() / (count + 1);
  const Array offsets = index_array(device.memory(), lengths.offsets());
  const Array x = contiguous<C>(device, values.array);
  const Array y = allocate<C>(device, x.dims().with(0, count));
  launch(device, RowWise<C, functor::SegmentMax<C>>{
                     {width, offsets.data<Index>(), x.data<C>(), y.data<C>()}, count, width, work});
  return record<C, Device>("sequence_pool", y, {&values}, {&x, &y}, [=](BackwardStep& step) {
    Array dx = allocate<C>(device, step.kept(0).dims());
    launch(device,
           RowWise<C, functor::SegmentMaxBackward<C>>{{width, offsets.data<Index>(), step.kept(0).data<C>(),
                                                       step.kept(1).data<C>(), step.gradient().data<C>(), dx.data<C>()},
                                                      count,
                                                      width,
                                                      work});
    step.give(0, std::move(dx));
  });
}

template <std::floating_point C, AnyDevice Device>
Value sequence_pool_value(const Value& values, const Lengths& lengths, SequencePooling pooling) {
  const Device device = device_of<Device>("sequence_pool", values.array);
  if (pooling == SequencePooling::max) return sequence_max<C>(device, values, lengths);
  if (is_summing(pooling)) {
    const Value sums =
        record<C, Device>("sequence_pool", segment_sums<C>(device, values.array, lengths.offsets(), {}), {&values}, {},
                          [=](BackwardStep& step) {
                            step.give(0, taken_rows<C>(device, step.gradient(), owners_of(device.memory(), lengths)));
                          });
    return scaled_sums<C, Device>(sums, lengths, pooling);
  }
  std::vector<Index> ends;
  for (Index i = 0; i < lengths.size(); ++i) {
    const Index item = pooling == SequencePooling::first ? 0 : lengths[i] - 1;
    ends.push_back(lengths[i] > 0 ? lengths.offsets()[i] + item : -1);
  }
  return take_rows<C, Device>("sequence_pool", values, std::move(ends));
}

/// No row of the table is copied, in either direction: the gradient names, for each id, the row of its sequence.
template <std::floating_point C, AnyDevice Device>
Value embedding_bag_value(const Value& any_table, const Array& any_ids, const Lengths& lengths,
                          SequencePooling pooling) {
  const auto [table, ids] = rows_at_hand<C, Device>(any_table, any_ids);
  if (!is_summing(pooling)) {
    return sequence_pool_value<C, Device>(embedding_value<C, Device>(table, ids), lengths, pooling);
  }
  const Device device = device_of<Device>("embedding_bag", table.array, ids);
  const Dims dims = table.dims();
  Picks picks = picks_along("embedding_bag", dims, 0, ids.size(), false);
  picks.positions = ids.template data<std::int64_t>();
  launch(device, CheckPicks{picks});
  const Value sums = record<C, Device>("embedding_bag", segment_sums<C>(device, table.array, lengths.offsets(), ids),
                                       {&table}, {&ids}, [=](BackwardStep& step) {
                                         const RowGradient rows{step.kept(0).copied_to(device.memory()),
                                                                step.gradient(), owners_of(device.memory(), lengths)};
                                         if (step.takes_rows(0))
                                           return step.give_rows(0, rows, settle_row_gradients<C, Device>);
                                         Array dense = zeros<C>(device, dims);
                                         add_picked<C>(device, picks, dense, rows.rows, values_by_row<C>(device, rows));
                                         step.give(0, std::move(dense));
                                       });
  return scaled_sums<C, Device>(sums, lengths, pooling);
}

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
/// its gradient is row-sparse.
template <AnyRagged Ids, FloatingTensor Table>
auto embedding_bag(const Ids& ids, const Table& table, SequencePooling pooling = SequencePooling::sum) {
  using T = detail::ElementOf<Table>;
  detail::require_rank<diagnostic::EmbeddingTable, 2, Table::rank>();
  static_assert(Ids::ItemShape::rank == 0, "embedding_bag needs one id for each item");
  static_assert(std::floating_point<T>, "the table is float or double; cast the result instead");
  return detail::tensor_like<Table, detail::WithExtent<detail::ShapeOf<Table>, 0, dyn>>(
      detail::embedding_bag_value<T, detail::DeviceOf<Table>>(
          detail::value_of(table), detail::positions_for<Table>(ids.values()), ids.lengths(), pooling));
}

/// For ids [sequences, length].
template <AnyTensor Ids, FloatingTensor Table>
auto embedding_bag(const Ids& ids, const Table& table, SequencePooling pooling = SequencePooling::sum) {
  return embedding_bag(to_ragged(ids), table, pooling);
}

}  // namespace sampan
