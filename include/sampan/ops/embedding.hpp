// Looking up rows of a table, with a gradient that holds only those rows.
#pragma once

#include <cstdint>
#include <sampan/ops/gather.hpp>
#include <sampan/tensor/remote_table.hpp>

namespace sampan {

namespace diagnostic {
struct EmbeddingTable;
}

namespace detail {
template <Floating T, AnyDevice Device>
Value embedding_value(const Value& table, const Value& ids);
}  // namespace detail

/// The rows of `table` [count, width] for `ids` of any shape: [ids..., width]. If the table is a parameter, its
/// gradient is row-sparse.
template <AnyTensor Ids, FloatingTensor Table>
auto embedding(const Ids& ids, const Table& table) {
  detail::require_rank<diagnostic::EmbeddingTable, 2, Table::rank>();
  using Result = detail::WithNewAxis<detail::ShapeOf<Ids>, -1, detail::extent_of<detail::ShapeOf<Table>, 1>>;
  return detail::tensor_like<Table, Result>(detail::embedding_value<detail::ElementOf<Table>, detail::DeviceOf<Table>>(
      detail::value_of(table), detail::positions_for<Table>(ids)));
}

namespace detail {

/// A row of values for each of its entries.
template <Floating T, AnyDevice Device>
Array values_by_row(Device device, const RowGradient& piece) {
  if (!piece.sources.defined()) return piece.values;
  const Dims& dims = piece.values.dims();
  return pick<T>(device, picks_along("embedding", dims, 0, piece.rows.size(), false), piece.values, piece.sources,
                 dims.with(0, piece.rows.size()));
}

/// A Leaf::settle_rows.
template <Floating T, AnyDevice Device>
void settle_row_gradients(Leaf& leaf, bool dense) {
  const Device device = Device::owning(leaf.value.memory());
  const Dims& table = leaf.value.dims();
  if (dense || leaf.gradient.defined()) {
    Array total = leaf.gradient;
    if (!total.defined()) {
      total = zeros<T>(device, table);
    } else {
      total = map<T>(device, table, functor::Identity{}, total);  // others may see the present one
    }
    for (const RowGradient& piece : leaf.row_gradients) {
      add_picked<T>(device, picks_along("embedding", table, 0, piece.rows.size(), false), total, piece.rows,
                    values_by_row<T>(device, piece));
    }
    leaf.gradient = std::move(total);
    leaf.row_gradients.clear();
    return;
  }

  Index count = 0;
  for (const RowGradient& piece : leaf.row_gradients) count += piece.rows.size();
  const auto fresh = [&] {
    return RowGradient{allocate<std::int64_t>(device, {count}), allocate<T>(device, {count, table[1]})};
  };
  RowGradient all = leaf.row_gradients.front();
  if (leaf.row_gradients.size() > 1) {
    all = fresh();
    Index start = 0;
    for (const RowGradient& piece : leaf.row_gradients) {
      all.rows.sliced(0, start, piece.rows.size()).overwrite(piece.rows);
      all.values.sliced(0, start, piece.rows.size()).overwrite(values_by_row<T>(device, piece));
      start += piece.rows.size();
    }
  }
  const RowGradient merged = fresh();
  launch(device, MergeRows<T>{count, table[1], all.rows.data<std::int64_t>(), all.values.data<T>(),
                              merged.rows.template data<std::int64_t>(), merged.values.template data<T>(),
                              all.sources.data<std::int64_t>(), all.values.dims()[0]});
  leaf.row_gradients = {merged};
}
SAMPAN_PREBUILT(void settle_row_gradients<float, Cpu>(Leaf&, bool));

/// The table and the ids themselves, unless the table is remote.
template <Floating T, AnyDevice Device>
RemoteMemory::Rows rows_at_hand(const Value& table, const Value& ids) {
  RemoteMemory* const remote = RemoteMemory::of(table.array);
  return remote != nullptr ? remote->look_up(table, ids.array, settle_row_gradients<T, Device>)
                           : RemoteMemory::Rows{table, ids};
}

namespace op {

/// Of the table and the ids.
template <Floating T, AnyDevice Device>
struct Embedding {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "embedding";

  Array forward(ForwardStep& step) const {
    const Array& table = step.input(0);
    const Array& ids = step.input(1);
    step.keep({&ids});
    return pick<T>(step.device<Device>(), picks_along(name, table.dims(), 0, ids.size(), false), table, ids,
                   ids.dims().inserted(ids.rank(), table.dims()[1]));
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Dims& table = step.dims(0);
    const Index count = step.kept(0).size();
    if (step.takes_rows(0)) {
      // The ids are copied, since their owner may refill them before the optimizer's step.
      const Array rows = step.kept(0).copied_to(device.memory()).reshaped({count});
      step.give_rows(0, {rows, step.gradient().reshaped({count, table[1]})}, settle_row_gradients<T, Device>);
      return;
    }
    Array dense = zeros<T>(device, table);
    add_picked<T>(device, picks_along(name, table, 0, count, false), dense, step.kept(0), step.gradient());
    step.give(0, std::move(dense));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Embedding<float, Cpu>);

template <Floating T, AnyDevice Device>
Value embedding_value(const Value& table, const Value& ids) {
  const RemoteMemory::Rows rows = rows_at_hand<T, Device>(table, ids);
  return apply(op::Embedding<T, Device>{}, {&rows.table, &rows.ids});
}
SAMPAN_PREBUILT(Value embedding_value<float, Cpu>(const Value&, const Value&));

}  // namespace detail
}  // namespace sampan
