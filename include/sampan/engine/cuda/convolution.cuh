// Convolutions: on cuDNN, but for the two kinds at which it is slow.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/batch_norm.cuh>
#include <sampan/engine/cuda/checked_convolution.cuh>
#include <sampan/engine/cuda/depthwise.cuh>
#include <sampan/engine/cuda/epilogue.cuh>
#include <sampan/engine/cuda/patches.cuh>
#include <sampan/engine/cuda/staged.hpp>
#include <sampan/engine/problems/convolution.hpp>

namespace sampan::detail {
namespace nvidia {

/// As many of a batch's images as cuDNN can take at once, and where they begin in x and in y.
struct ConvPiece {
  ConvGeometry geometry;
  Index x_offset;
  Index y_offset;
};

/// Calls `body(piece)` for the pieces of the batch, in order.
template <class Body>
void for_each_conv_piece(Cuda device, const ConvGeometry& geometry, const Body& body) {
  if (geometry.batch == 0) return;
  const Gpu::Turn turn(device.memory());
  const Cudnn& cudnn = device.memory().library<Cudnn>();
  const Index x_image = geometry.input_size() / geometry.batch;
  const Index y_image = geometry.output_size() / geometry.batch;
  cudnn.require_within_limit("convolution", "one image", std::max(x_image, y_image), "cut it into tiles");
  cudnn.require_within_limit("convolution", "the weight", geometry.weight_size(), "split the layer");
  const Index most = cudnn.element_limit / std::max(x_image, y_image);
  for (Index first = 0; first < geometry.batch; first += most) {
    ConvPiece piece{geometry, first * x_image, first * y_image};
    piece.geometry.batch = std::min(most, geometry.batch - first);
    body(piece);
  }
}

template <Floating To, Floating From>
struct ConvertElement {
  const From* from;
  To* to;
  bool adds = false;

  SAMPAN_DEVICE void operator()(Index at) const {
    using C = Compute<To>;
    to[at] = convert<To>(adds ? convert<C>(to[at]) + convert<C>(from[at]) : convert<C>(from[at]));
  }
};

/// For what cuDNN declines in 16 bits. TF32 holds every 16-bit value exactly.
template <SmallFloat T>
[[nodiscard]] bool try_cudnn_in_float(Cuda device, ConvPass pass, const ConvGeometry& geometry,
                                      const ConvOperands<T>& operands) {
  const ConvSizes sizes(pass, geometry);
  const Scratch<float> first(sizes.first, device.memory());
  const Scratch<float> second(sizes.second, device.memory());
  const Scratch<float> result(sizes.result, device.memory());
  for_each_index(device, sizes.first, ConvertElement<float, T>{operands.first, first.data()});
  for_each_index(device, sizes.second, ConvertElement<float, T>{operands.second, second.data()});
  if (!try_cudnn<float>(device, pass, geometry, {first.data(), second.data(), result.data()}, true)) return false;
  for_each_index(device, sizes.result, ConvertElement<T, float>{result.data(), operands.result});
  return true;
}

template <Floating T>
void convolve(Cuda device, ConvPass pass, const ConvGeometry& geometry, const ConvOperands<T>& operands) {
  // cuDNN cannot be relied on for channels-last gradients in double.
  if constexpr (!std::same_as<T, double>) {
    if (try_depthwise(device, pass, geometry, operands)) return;
    if (try_in_patches(device, pass, geometry, operands)) return;
    if (try_cudnn(device, pass, geometry, operands, std::same_as<T, float> && gpu::tf32())) return;
    if constexpr (SmallFloat<T>) {
      if (try_cudnn_in_float(device, pass, geometry, operands)) return;
    }
    ++registry().convolution_fallbacks;
  }
  convolve_directly(device, pass, geometry, operands);
}

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const ConvForward<T>& conv) {
  const nvidia::Staged<const T> weight(device, conv.weight, conv.geometry.weight_size());
  nvidia::for_each_conv_piece(device, conv.geometry, [&](const nvidia::ConvPiece& piece) {
    const nvidia::Staged<const T> x(device, conv.x + piece.x_offset, piece.geometry.input_size());
    const nvidia::Staged<T> y(device, conv.y + piece.y_offset, piece.geometry.output_size());
    nvidia::convolve<T>(device, nvidia::ConvPass::forward, piece.geometry, {x.data(), weight.data(), y.data()});
    y.commit();
  });
  nvidia::finish_in_place(device, conv.geometry.output_size(), conv.geometry.out_channels, conv.scale, conv.shift,
                          conv.clamp, conv.y);
}

template <Floating T>
void launch(Cuda device, const ConvBatchNormForward<T>& both) {
  launch(device, both.conv);
  launch(device, both.norm);
}

template <Floating T>
void launch(Cuda device, const ConvBackwardInput<T>& conv) {
  const nvidia::Staged<const T> weight(device, conv.weight, conv.geometry.weight_size());
  nvidia::for_each_conv_piece(device, conv.geometry, [&](const nvidia::ConvPiece& piece) {
    const nvidia::Staged<const T> dy(device, conv.dy + piece.y_offset, piece.geometry.output_size());
    const nvidia::Staged<T> dx(device, conv.dx + piece.x_offset, piece.geometry.input_size());
    nvidia::convolve<T>(device, nvidia::ConvPass::backward_input, piece.geometry,
                        {dy.data(), weight.data(), dx.data()});
    dx.commit();
  });
}

/// cuDNN's result has its operands' type. So a 16-bit gradient is summed in float, rounded once, and then widened.
template <Floating T>
void launch(Cuda device, const ConvBackwardWeight<T>& conv) {
  using C = Compute<T>;
  const Index size = conv.geometry.weight_size();
  if (conv.geometry.batch == 0) return device.memory().zero(conv.dweight, static_cast<std::size_t>(size) * sizeof(C));
  nvidia::for_each_conv_piece(device, conv.geometry, [&](const nvidia::ConvPiece& piece) {
    const nvidia::Staged<const T> x(device, conv.x + piece.x_offset, piece.geometry.input_size());
    const nvidia::Staged<const T> dy(device, conv.dy + piece.y_offset, piece.geometry.output_size());
    const auto write_to = [&](T* result) {
      nvidia::convolve<T>(device, nvidia::ConvPass::backward_weight, piece.geometry, {x.data(), dy.data(), result});
    };
    const bool is_first = piece.x_offset == 0;
    if constexpr (std::same_as<T, C>) {
      if (is_first && nvidia::suits_tensor_cores(conv.dweight)) return write_to(conv.dweight);
    }
    const Scratch<T> part(size, device.memory());
    write_to(part.data());
    nvidia::for_each_index(device, size, nvidia::ConvertElement<C, T>{part.data(), conv.dweight, !is_first});
  });
}

}  // namespace sampan::detail
