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
  const Layer* first_difference() const;

  std::string to_string() const;
};

}  // namespace io

namespace detail {

/// Modules are plain structs without hooks, so a layer is recognised by the operation that reads its weight.
/// That can be a mere view, as when positions are sliced from their table.
class LayerComparer : Observer {
 public:
  LayerComparer(const io::SafetensorsReader& reader, const std::vector<StateEntry>& state,
                const io::CompareOptions& options);

  io::LayerComparison result() const;

 private:
  struct Awaited {
    const Storage* weight;
    MappedTensor output;
  };

  bool reads_values() const override { return true; }

  SAMPAN_DECL void finished(const Record& record, const Array& result, std::span<const Value* const> inputs) override;

  static Array in_pytorch_layout(std::string_view operation, const Array& result);
  static Dims without_ones(const Dims& dims);

  /// A layer that is fused with a ReLU or a ReLU6 has no output from before it, so the nearest of the three counts.
  static double difference(const Array& ours, const Array& expected);

  double tolerance_;
  const ByteSource& file_;
  std::vector<Awaited> awaited_;
  std::vector<io::LayerComparison::Layer> layers_;
};

}  // namespace detail

namespace io {

/// Calls `forward()`, and compares the first output of each of `model`'s layers that has a `weight` with the tensor of
/// the layer's name in a safetensors file. Images there have PyTorch's layout. GroupNorm and the recurrent layers are
/// not compared. A layer also passes if it gives the stored output after a ReLU or ReLU6, as a fused one does.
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

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/debug/impl/compare_layers.ipp>
#endif
