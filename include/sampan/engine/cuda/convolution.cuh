// Convolutions on cuDNN.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/batch_norm.cuh>
#include <sampan/engine/cuda/cudnn.hpp>
#include <sampan/engine/cuda/direct_convolution.cuh>
#include <sampan/engine/cuda/epilogue.cuh>
#include <sampan/engine/cuda/staged.cuh>
#include <sampan/engine/problems/convolution.hpp>

namespace sampan::detail {
namespace nvidia {

/// cuDNN's default would allow TF32. That holds every 16-bit value exactly, so widened operands may always use it.
template <Floating T>
cudnnMathType_t conv_math() {
  return SmallFloat<T> || gpu::tf32() ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH;
}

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

/// The caller holds a Turn.
template <Floating T>
void convolve(Cuda device, ConvPass pass, const ConvGeometry& geometry, cudnnMathType_t math,
              const ConvOperands<T>& operands) {
  // cuDNN cannot be relied on for channels-last gradients in double.
  if constexpr (!std::same_as<T, double>) {
    ConvPlan& plan =
        device.memory().library<Cudnn>().plan_for({pass, geometry, cudnn_type<T>, math, gpu::deterministic()});
    const ConvOperands<void> untyped{operands.first, operands.second, operands.result, operands.accumulates};
    if (plan.run(device.memory(), untyped)) return;
    ++registry().convolution_fallbacks;
  }
  convolve_directly(device, pass, geometry, operands);
}

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const ConvForward<T>& conv) {
  const nvidia::Staged<T, const T> weight(device, conv.weight, conv.geometry.weight_size());
  nvidia::for_each_conv_piece(device, conv.geometry, [&](const nvidia::ConvPiece& piece) {
    const nvidia::Staged<T, const T> x(device, conv.x + piece.x_offset, piece.geometry.input_size());
    const nvidia::Staged<T, T> y(device, conv.y + piece.y_offset, piece.geometry.output_size());
    nvidia::convolve<T>(device, nvidia::ConvPass::forward, piece.geometry, nvidia::conv_math<T>(),
                        {x.data(), weight.data(), y.data(), false});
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
  const nvidia::Staged<T, const T> weight(device, conv.weight, conv.geometry.weight_size());
  nvidia::for_each_conv_piece(device, conv.geometry, [&](const nvidia::ConvPiece& piece) {
    const nvidia::Staged<T, const T> dy(device, conv.dy + piece.y_offset, piece.geometry.output_size());
    const nvidia::Staged<T, T> dx(device, conv.dx + piece.x_offset, piece.geometry.input_size());
    nvidia::convolve<T>(device, nvidia::ConvPass::backward_input, piece.geometry, nvidia::conv_math<T>(),
                        {dy.data(), weight.data(), dx.data(), false});
    dx.commit();
  });
}

/// cuDNN's result has its operands' type, so 16-bit ones are widened first.
template <Floating T>
void launch(Cuda device, const ConvBackwardWeight<T>& conv) {
  using C = Compute<T>;
  const Index size = conv.geometry.weight_size();
  if (conv.geometry.batch == 0) return device.memory().zero(conv.dweight, static_cast<std::size_t>(size) * sizeof(C));
  const nvidia::Staged<C, C> dweight(device, conv.dweight, size);
  nvidia::for_each_conv_piece(device, conv.geometry, [&](const nvidia::ConvPiece& piece) {
    const nvidia::Staged<C, const T> x(device, conv.x + piece.x_offset, piece.geometry.input_size());
    const nvidia::Staged<C, const T> dy(device, conv.dy + piece.y_offset, piece.geometry.output_size());
    nvidia::convolve<C>(device, nvidia::ConvPass::backward_weight, piece.geometry, nvidia::conv_math<T>(),
                        {x.data(), dy.data(), dweight.data(), piece.x_offset > 0});
  });
  dweight.commit();
}

}  // namespace sampan::detail
