// The bodies of dist/held_gradients.hpp.
#pragma once

#include <sampan/dist/held_gradients.hpp>

namespace sampan::detail {

SAMPAN_BODY void rescale_held_gradients(OptimizerEngine& engine, double earlier_scale) {
  const double factor = engine.parameters.read_control().loss_scale / earlier_scale;
  if (factor == 1) return;
  const auto scale = [&]<class T>(std::span<T> values) {
    for (T& value : values) value = static_cast<T>(value * factor);
  };
  const auto rescale = [&](Array& array) {
    if (!array.defined()) return;
    const Array copy = array.copied_to(Cpu::memory());
    const auto size = static_cast<std::size_t>(copy.size());
    copy.dtype() == DType::f64 ? scale(std::span(copy.data<double>(), size))
                               : scale(std::span(copy.data<float>(), size));
    array = array.memory().is_host() ? copy : copy.copied_to(array.memory());
  };
  engine.parameters.for_each([&](Tracked& tracked) {
    if (tracked.leaf() == nullptr) return;
    rescale(tracked.leaf()->gradient);
    rescale(tracked.merged);
    for (std::vector<RowGradient>* pieces : {&tracked.leaf()->row_gradients, &tracked.merged_rows}) {
      for (RowGradient& piece : *pieces) rescale(piece.values);
    }
  });
}

}  // namespace sampan::detail
