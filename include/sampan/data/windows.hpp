// Sliding windows over a series, for forecasting and for language models.
#pragma once

#include <optional>
#include <sampan/data/batch.hpp>
#include <sampan/data/dataset.hpp>
#include <utility>

namespace sampan::data {

/// Options of Windows.
struct WindowOptions {
  Index length = 1;   ///< of an input
  Index horizon = 1;  ///< the length of a target
  Index stride = 1;   ///< from one sample to the next
  /// From the start of an input to that of its target. By default the target follows the input; a language model has 1
  /// here, and the length as its horizon.
  std::optional<Index> offset = std::nullopt;
};

/// A sample is an input [length, ...] and a target [horizon, ...]: views of series whose first axis is time.
template <AnyTensor Inputs, AnyTensor Targets = Inputs>
class Windows {
  static_assert(Inputs::rank > 0 && Targets::rank > 0, "a series needs an axis for time");
  static_assert(std::same_as<detail::DeviceOf<Inputs>, Cpu> && std::same_as<detail::DeviceOf<Targets>, Cpu>,
                "samples stay on the Cpu; give the DataLoader the device");

 public:
  Windows(const Inputs& series, const WindowOptions& options) : Windows(series, series, options) {}

  Windows(const Inputs& inputs, const Targets& targets, const WindowOptions& options)
      : inputs_(detail::field_on(Cpu{}, inputs)),
        targets_(detail::field_on(Cpu{}, targets)),
        length_(detail::checked_count("Windows: length", options.length, 1)),
        horizon_(detail::checked_count("Windows: horizon", options.horizon, 1)),
        stride_(detail::checked_count("Windows: stride", options.stride, 1)),
        offset_(detail::checked_count("Windows: offset", options.offset.value_or(length_), 0)) {
    const Index time = inputs.dims()[0];
    if (targets.dims()[0] != time) {
      detail::fail<ShapeError>("Windows: the inputs are ", inputs.dims(), " but the targets ", targets.dims());
    }
    if (length_ > time || horizon_ > time - offset_) {
      detail::fail<ValueError>("Windows: a series of ", time, " has no room for ", length_, " inputs and ", horizon_,
                               " targets from ", offset_, " on");
    }
    size_ = (time - std::max(length_, offset_ + horizon_)) / stride_ + 1;
  }

  Index size() const { return size_; }

  auto operator[](Index index) const {
    detail::check_sample("Windows", index, size_);
    return std::pair(detail::field_rows(inputs_, index * stride_, length_),
                     detail::field_rows(targets_, index * stride_ + offset_, horizon_));
  }

 private:
  template <class X>
  using Series = Tensor<detail::WithExtent<detail::ShapeOf<X>, 0, dyn>, detail::ElementOf<X>>;

  Series<Inputs> inputs_;
  Series<Targets> targets_;
  Index length_;
  Index horizon_;
  Index stride_;
  Index offset_;
  Index size_ = 0;
};

}  // namespace sampan::data
