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

/// The table and the ids themselves, unless the table is remote.
template <Floating T, AnyDevice Device>
RemoteMemory::Rows rows_at_hand(const Value& table, const Array& ids) {
  RemoteMemory* const remote = RemoteMemory::of(table.array);
  return remote != nullptr ? remote->look_up(table, ids, settle_row_gradients<T, Device>)
                           : RemoteMemory::Rows{table, ids};
}

template <Floating T, AnyDevice Device>
Value embedding_value(const Value& any_table, const Array& any_ids) {
  const auto [table, ids] = rows_at_hand<T, Device>(any_table, any_ids);
  const Device device = device_of<Device>("embedding", table.array, ids);
  const Index count = ids.size();
  const Index width = table.dims()[1];
  const Picks picks = picks_along("embedding", table.dims(), 0, count, false);
  const Array y = pick<T>(device, picks, table.array, ids, ids.dims().inserted(ids.rank(), width));
  return record<T, Device>("embedding", y, {&table}, {&ids}, [=](BackwardStep& step) {
    if (step.takes_rows(0)) {
      // The ids are copied, since their owner may refill them before the optimizer's step.
      const Array rows = step.kept(0).copied_to(device.memory()).reshaped({count});
      step.give_rows(0, {rows, step.gradient().reshaped({count, width})}, settle_row_gradients<T, Device>);
      return;
    }
    Array dense = zeros<T>(device, {picks.extent, width});
    add_picked<T>(device, picks, dense, step.kept(0), step.gradient());
    step.give(0, std::move(dense));
  });
}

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

}  // namespace sampan
