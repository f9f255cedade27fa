// What the models of cuBLAS and cuDNN share: typed elements, and the rule for pointers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <sampan/core/element.hpp>

#include "cuda_model/runtime.hpp"

namespace sampan::test::cuda_model {

inline double load_element(DType type, const void* data, Index at) {
  if (type == DType::f64) return static_cast<const double*>(data)[at];
  if (type == DType::f32) return static_cast<const float*>(data)[at];
  if (type == DType::f16) return static_cast<float>(static_cast<const float16*>(data)[at]);
  return static_cast<float>(static_cast<const bfloat16*>(data)[at]);
}

inline void store_element(DType type, void* data, Index at, double value) {
  if (type == DType::f64) static_cast<double*>(data)[at] = value;
  if (type == DType::f32) static_cast<float*>(data)[at] = static_cast<float>(value);
  if (type == DType::f16) static_cast<float16*>(data)[at] = detail::convert<float16>(value);
  if (type == DType::bf16) static_cast<bfloat16*>(data)[at] = detail::convert<bfloat16>(value);
}

/// result = alpha value + beta result. Both libraries read the factors on the host, during the call.
struct Blend {
  double alpha;
  double beta;

  /// The factors are double for double data, and otherwise float.
  Blend(DType type, const void* alpha_at, const void* beta_at)
      : alpha(load_element(type == DType::f64 ? type : DType::f32, alpha_at, 0)),
        beta(load_element(type == DType::f64 ? type : DType::f32, beta_at, 0)) {}

  void store(DType type, void* data, Index at, double value) const {
    store_element(type, data, at, alpha * value + (beta == 0 ? 0 : beta * load_element(type, data, at)));
  }
};

/// TF32 has ten bits after the point.
inline double to_tf32(double value) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & 0xffffe000U);
}

inline bool is_aligned(const void* data, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
}

inline bool holds_elements(DType type, const void* data, Index count) {
  return is_aligned(data, size_of(type)) && is_device_memory(data, static_cast<std::size_t>(count) * size_of(type));
}

}  // namespace sampan::test::cuda_model
