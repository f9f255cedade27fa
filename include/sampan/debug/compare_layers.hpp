// Finding the first layer whose output differs from another framework's.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <filesystem>
#include <map>
#include <sampan/io/weights/weight_map.hpp>
#include <sampan/tensor/state.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan {
namespace io {

/// Options of compare_layers.
struct CompareOptions {
  /// The largest difference that passes, as a share of the expected output's largest magnitude.
  double tolerance = 1e-4;
  /// For outputs that are stored under other names than the layers have.
  WeightMap map{};
};

/// What compare_layers has found.
struct LayerComparison {
  struct Layer {
    std::string name;
    double error;  ///< in the tolerance's terms
    bool agrees;
  };

  /// In the order in which they ran.
  std::vector<Layer> layers;
  /// Those with a `weight` and a stored output, which did not run or gave nothing of that shape.
  std::vector<std::string> not_compared;

  /// Null if all agree.
  const Layer* first_difference() const {
    const auto found = std::ranges::find(layers, false, &Layer::agrees);
    return found != layers.end() ? &*found : nullptr;
  }

  std::string to_string() const {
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
};

}  // namespace io

namespace detail {

/// Modules are plain structs without hooks, so a layer is recognised by the operation that reads its weight.
/// That can be a mere view, as when positions are sliced from their table.
class LayerComparer : Observer {
 public:
  LayerComparer(const io::SafetensorsReader& reader, const std::vector<StateEntry>& state,
                const io::CompareOptions& options)
      : tolerance_(options.tolerance), file_(ReaderAccess::source(reader)) {
    if (!(tolerance_ >= 0)) fail<ValueError>("compare_layers: the tolerance cannot be ", tolerance_);
    for (const MappedTensor& output : WeightMapAccess::apply(options.map, tensors_of(reader), file_)) {
      const auto weight = std::ranges::find(state, output.info.name + ".weight", &StateEntry::name);
      if (weight == state.end() || !is_readable_as(output.info, DType::f64)) continue;
      awaited_.push_back({&weight->array.storage(), output});
    }
  }

  io::LayerComparison result() const {
    if (layers_.empty()) file_.refuse("none of its tensors has the name and the output's shape of a layer that ran");
    io::LayerComparison comparison{layers_, {}};
    for (const Awaited& layer : awaited_) comparison.not_compared.push_back(layer.output.info.name);
    return comparison;
  }

 private:
  struct Awaited {
    const Storage* weight;
    MappedTensor output;
  };

  bool reads_values() const override { return true; }

  void finished(const Record& record, const Array& result, std::span<const Value* const> inputs) override {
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

  static Array in_pytorch_layout(std::string_view operation, const Array& result) {
    if (!operation.starts_with("conv") && operation != "batch_norm") return result;
    Dims order{0, result.rank() - 1};
    for (int axis = 1; axis < result.rank() - 1; ++axis) order.push_back(axis);
    return result.permuted(order);
  }

  static Dims without_ones(const Dims& dims) {
    Dims rest;
    for (const Index extent : dims) {
      if (extent != 1) rest.push_back(extent);
    }
    return rest;
  }

  /// A layer that is fused with a ReLU or a ReLU6 has no output from before it, so the nearest of the three counts.
  static double difference(const Array& ours, const Array& expected) {
    double scale = 0;
    for_each_value(expected, [&](double value, Index /*i*/) { scale = std::fmax(scale, std::abs(value)); });
    double least = highest<double>;
    for (const Clamp clamp : {Clamp{}, Clamp{.low = 0}, Clamp{.low = 0, .high = 6}}) {
      double most = 0;
      for_each_value(ours, [&](double value, Index i) {
        const double wanted = std::clamp(expected.data<double>()[i], clamp.low, clamp.high);
        if (value == wanted) return;
        const double error = std::abs(value - wanted) / scale;
        most = std::isnan(error) ? highest<double> : std::max(most, error);
      });
      least = std::min(least, most);
    }
    return least;
  }

  double tolerance_;
  const ByteSource& file_;
  std::vector<Awaited> awaited_;
  std::vector<io::LayerComparison::Layer> layers_;
};

}  // namespace detail

namespace io {

/// Calls `forward()`, and compares the first output of each of `model`'s layers that has a `weight` with the tensor of
/// the layer's name in a safetensors file. Images there have PyTorch's layout.
template <Module M, std::invocable Forward>
LayerComparison compare_layers(const std::filesystem::path& outputs, const M& model, Forward&& forward,
                               const CompareOptions& options = {}) {
  const SafetensorsReader reader(outputs);
  detail::LayerComparer comparer(reader, detail::collect_state(model), options);  // NOLINT(misc-const-correctness)
  static_cast<void>(forward());
  return comparer.result();
}

}  // namespace io
}  // namespace sampan
