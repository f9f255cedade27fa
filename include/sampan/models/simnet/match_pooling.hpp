// The middle of MM-DNN: the image of all dot products between two texts, convolved and pooled to a fixed grid.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/nn/init.hpp>
#include <sampan/ops/activations.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/matmul.hpp>
#include <sampan/ops/ragged.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/tensor/members.hpp>
#include <vector>

namespace sampan::models {

/// One side of the image.
struct MatchAxis {
  Index window = 3;
  Index cells = 2;       ///< of the grid; they are stretched over the text, as in PyTorch's adaptive pooling
  Index min_length = 1;  ///< a shorter text is padded with zeros

  friend bool operator==(const MatchAxis&, const MatchAxis&) = default;
};

/// Gives [pairs, filters * cells * cells], after a ReLU. The filters' responses are never stored: one kernel finds
/// each maximum, and only those windows enter the graph.
template <AnyDevice Device = Cpu>
class MatchPooling {
  template <Index... Extents>
  using Floats = Tensor<Shape<Extents...>, float, Device>;
  using Places = Tensor<Shape<dyn, dyn, dyn>, Index, Device>;

 public:
  using Items = Ragged<Shape<dyn>, float, Device>;

  Parameter<Shape<dyn, 1, dyn, dyn>, float, Device> weight;  ///< as in PyTorch's Conv2d
  Parameter<Shape<dyn>, float, Device> bias;
  SAMPAN_MEMBERS(weight, bias)

  MatchPooling(Index filters, const MatchAxis& left, const MatchAxis& right) : left_(left), right_(right) {
    for (const Index size :
         {filters, left.window, left.cells, left.min_length, right.window, right.cells, right.min_length}) {
      detail::checked_layer_size("MatchPooling", "each size", dyn, size);
    }
    weight = decltype(weight)(Floats<dyn, 1, dyn, dyn>::zeros({filters, 1, left.window, right.window}));
    nn::init::kaiming_normal(weight);
    bias = decltype(bias)(Floats<dyn>::full(0.1, {filters}));
  }

  Floats<dyn, dyn> operator()(const Items& left, const Items& right) const {
    const Index filters = bias.size();
    const auto images = matmul(framed(left, left_), transpose<1, 2>(framed(right, right_)));
    if (images.dims().product(1, 3) > Index{1} << 24) {
      detail::fail<ShapeError>("MatchPooling: texts of ", left.lengths().longest(), " and ", right.lengths().longest(),
                               " tokens are too long to be matched");
    }
    const auto taps = contiguous(transpose<0, 1>(reshape<Shape<dyn, dyn>>(weight, {filters, dyn})));
    const Places places = best_windows(images.detach(), taps.detach(), left.lengths(), right.lengths());
    const auto windows = index_select<0>(reshape<Shape<dyn>>(images), reshape<Shape<dyn>>(places));
    const auto pooled = relu(sum<1>(reshape<Shape<dyn, dyn, dyn>>(windows, places.dims()) * taps) + bias);
    return flatten(reshape<Shape<dyn, dyn, dyn, dyn>>(pooled, {left.size(), left_.cells, right_.cells, filters}));
  }

 private:
  /// With the zeros that the windows reach on either side.
  static Floats<dyn, dyn, dyn> framed(const Items& items, const MatchAxis& axis) {
    const Index length = std::max(items.lengths().longest(), axis.min_length) + axis.window - 1;
    return detail::tensor_like<Floats<dyn, dyn, dyn>>(detail::padded_value<float, Device>(
        detail::value_of(items.values()), items.lengths(), length, axis.window / 2, 0));
  }

  static detail::cpu::Range cell_range(const MatchAxis& axis, Index length, Index cell) {
    const Index extent = std::max(length, axis.min_length);
    return {cell * extent / axis.cells, detail::divide_up((cell + 1) * extent, axis.cells)};
  }

  /// [pairs * cells * cells, taps, filters]: the elements of `images` under each filter's best window.
  Places best_windows(const Floats<dyn, dyn, dyn>& images, const Floats<dyn, dyn>& taps, const Lengths& left,
                      const Lengths& right) const {
    const Index stride = images.dims()[2];
    std::vector<Index> regions;
    std::vector<Index> first_windows;
    for (Index pair = 0; pair < left.size(); ++pair) {
      for (Index cell = 0; cell < left_.cells * right_.cells; ++cell) {
        const detail::cpu::Range rows = cell_range(left_, left[pair], cell / right_.cells);
        const detail::cpu::Range columns = cell_range(right_, right[pair], cell % right_.cells);
        const Index corner = (pair * images.dims()[1] + rows.begin) * stride + columns.begin;
        regions.insert(regions.end(), {corner, rows.size(), columns.size()});
        for (Index tap = 0; tap < taps.dims()[0]; ++tap) {
          first_windows.push_back(corner + tap / right_.window * stride + tap % right_.window);
        }
      }
    }
    const Device device = images.device();
    const Index count = std::ssize(regions) / 3;
    const Index filters = bias.size();
    const detail::Array bounds = detail::index_array(device.memory(), regions);
    const detail::Array distances = detail::allocate<float>(device, {count, 1, filters});
    const detail::functor::BestWindow<float> search{filters,     left_.window,           right_.window,
                                                    stride,      bounds.data<Index>(),   images.data(),
                                                    taps.data(), distances.data<float>()};
    launch(device, detail::RowWise<float, detail::functor::BestWindow<float>>{search, count, filters, 64});
    const detail::Array starts =
        detail::index_array(device.memory(), first_windows).reshaped({count, taps.dims()[0], 1});
    return detail::tensor_like<Places>({starts}) + cast<Index>(detail::tensor_like<Floats<dyn, dyn, dyn>>({distances}));
  }

  MatchAxis left_;
  MatchAxis right_;
};

}  // namespace sampan::models
