// The bodies of debug/compare_layers.hpp.
#pragma once

#include <sampan/debug/compare_layers.hpp>

namespace sampan::io {

SAMPAN_BODY const LayerComparison::Layer* LayerComparison::first_difference() const {
  const auto found = std::ranges::find(layers, false, &Layer::agrees);
  return found != layers.end() ? &*found : nullptr;
}

SAMPAN_BODY std::string LayerComparison::to_string() const {
  using detail::text;
  std::string out = text(layers.size(), " layers were compared, and all agree\n");
  if (const Layer* const first = first_difference()) {
    out = text(detail::in_quotes(first->name), " is the first layer that differs, by ", first->error,
               " of its largest value");
    out += first == layers.data() ? "\n" : text("; the one before it is ", detail::in_quotes(first[-1].name), "\n");
  }
  for (const std::string& name : not_compared) out += text("  not compared: ", detail::in_quotes(name), "\n");
  return out;
}

}  // namespace sampan::io

namespace sampan::detail {

SAMPAN_BODY LayerComparer::LayerComparer(const io::SafetensorsReader& reader, const std::vector<StateEntry>& state,
                                         const io::CompareOptions& options)
    : tolerance_(options.tolerance), file_(ReaderAccess::source(reader)) {
  if (is_nan(tolerance_) || tolerance_ < 0) fail<ValueError>("compare_layers: the tolerance cannot be ", tolerance_);
  for (const MappedTensor& output : WeightMapAccess::apply(options.map, tensors_of(reader), file_)) {
    const auto weight = std::ranges::find(state, output.info.name + ".weight", &StateEntry::name);
    if (weight == state.end() || !is_readable_as(output.info, DType::f64)) continue;
    awaited_.push_back({&weight->array.storage(), output});
  }
}

SAMPAN_BODY io::LayerComparison LayerComparer::result() const {
  if (layers_.empty()) file_.refuse("none of its tensors has the name and the output's shape of a layer that ran");
  io::LayerComparison comparison{layers_, {}};
  for (const Awaited& layer : awaited_) comparison.not_compared.push_back(layer.output.info.name);
  return comparison;
}

SAMPAN_BODY void LayerComparer::finished(const Record& record, const Array& result,
                                         std::span<const Value* const> inputs) {
  const Array ours = in_pytorch_layout(record.name, result);
  const auto layer = std::ranges::find_if(awaited_, [&](const Awaited& awaited) {
    const auto is_weight = [&](const Value* in) {
      return in->array.defined() && &in->array.storage() == awaited.weight;
    };
    return std::ranges::any_of(inputs, is_weight) &&
           without_ones(ours.dims()) == without_ones(awaited.output.info.dims);
  });
  if (layer == awaited_.end()) return;
  const double error = difference(ours, dense_on_host(layer->output.read(DType::f64, Cpu::memory()), Cpu::memory()));
  layers_.push_back({layer->output.info.name, error, error <= tolerance_});
  awaited_.erase(layer);
}

SAMPAN_BODY Array LayerComparer::in_pytorch_layout(std::string_view operation, const Array& result) {
  if (!operation.starts_with("conv") && operation != "batch_norm") return result;
  Dims order{0, result.rank() - 1};
  for (int axis = 1; axis < result.rank() - 1; ++axis) order.push_back(axis);
  return result.permuted(order);
}

SAMPAN_BODY Dims LayerComparer::without_ones(const Dims& dims) {
  Dims rest;
  for (const Index extent : dims) {
    if (extent != 1) rest.push_back(extent);
  }
  return rest;
}

SAMPAN_BODY double LayerComparer::difference(const Array& ours, const Array& expected) {
  double scale = 0;
  for_each_value(expected, [&](double value, Index /*i*/) { scale = std::fmax(scale, std::abs(value)); });
  double least = highest<double>;
  for (const Clamp clamp : {Clamp{}, Clamp{.low = 0}, Clamp{.low = 0, .high = 6}}) {
    double most = 0;
    for_each_value(ours, [&](double value, Index i) {
      const double wanted = std::clamp(expected.data<double>()[i], clamp.low, clamp.high);
      if (value == wanted) return;
      const double error = std::abs(value - wanted) / scale;
      most = is_nan(error) ? highest<double> : std::max(most, error);
    });
    least = std::min(least, most);
  }
  return least;
}

}  // namespace sampan::detail
