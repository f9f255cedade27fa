// The only part of an optimizer that is compiled for each element type, device and list of policies.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <sampan/engine/cpu/update.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/ops/embedding.hpp>
#include <sampan/optim/parameter_set.hpp>
#include <utility>

namespace sampan::detail {

template <Floating T, AnyDevice Device, class Program, int... Pass>
void measure_shelf(const Shelf& shelf, const void* program, const StepTables& tables, int pass) {
  const Device device = Device::owning(shelf.memory());
  const auto& own = *static_cast<const Program*>(program);
  ((pass == Pass ? launch(device, Measure<T, Program, Pass>{own, tables, shelf.targets}) : void()), ...);
}

template <Floating T, AnyDevice Device>
void check_shelf(const Shelf& shelf, const StepTables& tables) {
  launch(Device::owning(shelf.memory()), CheckGradients<T>{tables, shelf.targets});
}

template <AnyDevice Device>
void mark_on_shelf(const Shelf& shelf, const MarkNonFinite<double>& problem) {
  launch(Device::owning(shelf.memory()), problem);
}

template <Floating T, AnyDevice Device, class Program>
void update_shelf(const Shelf& shelf, const void* program, const StepTables& tables, const Scaling& scaling,
                  Reporting reporting) {
  launch(Device::owning(shelf.memory()),
         Update<T, Program>{*static_cast<const Program*>(program), tables, shelf.targets, scaling, reporting});
}

/// total + weight x. A weight of zero adds nothing, whatever x is.
struct AddWeighted {
  template <class L>
  SAMPAN_HD L operator()(const L& total, const L& weight, const L& x) const {
    return where(weight == L(0), total, total + weight * x);
  }
};

/// Sums the entries that name the same row, once the list is several times as long as it need be.
template <Floating T, AnyDevice Device>
void compact_rows(Device device, const Array& table, std::vector<RowGradient>& pieces) {
  Index count = 0;
  for (const RowGradient& piece : pieces) count += piece.rows.size();
  // The first piece is the last compaction's result, so each entry is sorted only a few times on average.
  if (count == 0 || count <= 4 * std::min(table.dims()[0], std::max<Index>(pieces.front().rows.size(), 1024))) return;
  Leaf sum(table, nullptr);
  sum.row_gradients = pieces;
  settle_row_gradients<T, Device>(sum, false);
  const RowGradient& merged = sum.row_gradients.front();
  Array rows = merged.rows.sliced(0, 0, std::min(merged.rows.size(), table.dims()[0]));
  if constexpr (std::same_as<Device, Cpu>) {
    const std::int64_t* const first = rows.data<std::int64_t>();
    rows = rows.sliced(0, 0, std::lower_bound(first, first + rows.size(), no_row) - first).copied_to(rows.memory());
  } else {
    // Counting the unused places would need a wait. They hold zeros, which the first row can take.
    const Array unused = Array::from_host(rows.memory(), DType::i64, {}, &no_row);
    const Array is_used = map<std::int64_t>(device, rows.dims(), functor::Subtract{}, rows, unused);
    rows = map<std::int64_t>(device, rows.dims(), functor::Select{}, is_used, rows, rows.sliced(0, 0, 1));
  }
  pieces = {{rows, merged.values.sliced(0, 0, rows.size()).copied_to(rows.memory())}};
}

/// Adds the parameters' gradients to their merged ones. `loss_weight` is as in Leaf; absent, it stands for 1.
template <Floating T, AnyDevice Device>
void merge_shelf(Shelf& shelf, const Array& loss_weight) {
  const Device device = Device::owning(shelf.memory());
  const Array zero = zeros<T>(device, {});
  Array weight = loss_weight.defined() ? loss_weight.copied_to(shelf.memory()) : filled<T>(device, {}, 1);
  weight = weight.dtype() == DType::f64 ? converted<T, double>(device, weight) : converted<T, float>(device, weight);

  // Everything is computed before anything is kept, so that running out of memory loses nothing.
  std::vector<std::pair<Array, std::vector<RowGradient>>> sums;
  for (const Tracked& tracked : shelf.tracked) {
    auto& [dense, rows] = sums.emplace_back(tracked.merged, tracked.merged_rows);
    if (tracked.leaf() == nullptr || !tracked.is_due()) continue;
    if (const Array& gradient = tracked.leaf()->gradient; gradient.defined()) {
      dense = map<T>(device, gradient.dims(), AddWeighted{}, dense.defined() ? dense : zero, weight, gradient);
    }
    for (const RowGradient& piece : tracked.leaf()->row_gradients) {
      const Array values = values_by_row<T>(device, piece);
      rows.push_back({piece.rows, map<T>(device, values.dims(), AddWeighted{}, zero, weight, values)});
    }
    compact_rows<T>(device, tracked.value, rows);
  }
  const Array total_weight = shelf.control_field(offsetof(StepControl, weight));
  Mapper<double, double, double, T>::into(device, total_weight, functor::Add{}, total_weight, weight);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    shelf.tracked[i].merged = std::move(sums[i].first);
    shelf.tracked[i].merged_rows = std::move(sums[i].second);
  }
}

SAMPAN_PREBUILT(void merge_shelf<float, Cpu>(Shelf&, const Array&));

template <Floating T, AnyDevice Device, class Program, bool Merges, int... Pass>
ShelfKernels shelf_kernels(std::integer_sequence<int, Pass...> /*passes*/) {
  ShelfKernels kernels{.mark = mark_on_shelf<Device>, .update = update_shelf<T, Device, Program>};
  if constexpr (sizeof...(Pass) == 0 || Merges) kernels.check = check_shelf<T, Device>;
  if constexpr (sizeof...(Pass) > 0) kernels.measure = measure_shelf<T, Device, Program, Pass...>;
  if constexpr (Merges) {
    kernels.merge = merge_shelf<T, Device>;
    kernels.settle_rows = settle_row_gradients<T, Device>;
  }
  return kernels;
}

}  // namespace sampan::detail
