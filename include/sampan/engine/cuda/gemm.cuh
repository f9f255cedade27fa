// Matrix products on cuBLAS.
#pragma once

#include <sampan/engine/cuda/cublas.hpp>
#include <sampan/engine/cuda/epilogue.cuh>
#include <sampan/engine/problems/gemm.hpp>

namespace sampan::detail {
namespace nvidia {

/// c = a b, whatever `gemm` says of its output.
template <Floating T, class Out, Floating Sum>
void multiply_into(Gpu& gpu, const Gemm<T, Out>& gemm, Sum* c) {
  if (gemm.depth == 0)
    return gpu.zero(c, static_cast<std::size_t>(gemm.batch * gemm.rows * gemm.columns) * sizeof(Sum));
  const BlasGemm<T> mapped = to_column_major(gemm);
  const Gpu::Turn turn(gpu);
  gpu.library<Cublas>().multiply(mapped, sampan::gpu::tf32(), c);
}

}  // namespace nvidia

template <Floating T, class Out>
void launch(Cuda device, const Gemm<T, Out>& gemm) {
  const Index count = gemm.batch * gemm.rows * gemm.columns;
  if (count == 0) return;
  nvidia::Gpu& gpu = device.memory();
  if constexpr (SmallFloat<Out>) {
    if (gemm.bias == nullptr && gemm.clamp.is_identity()) return nvidia::multiply_into(gpu, gemm, gemm.c);
    // The sums stay in float until the bias is in, so that they are rounded once, as on the CPU.
    const Scratch<float> sums(count, gpu);
    nvidia::multiply_into(gpu, gemm, sums.data());
    nvidia::for_each_index(
        device, count, nvidia::Epilogue<float, Out>{gemm.columns, sums.data(), nullptr, gemm.bias, gemm.clamp, gemm.c});
  } else {
    nvidia::multiply_into(gpu, gemm, gemm.c);
    nvidia::finish_in_place(device, count, gemm.columns, nullptr, gemm.bias, gemm.clamp, gemm.c);
  }
}

}  // namespace sampan::detail
