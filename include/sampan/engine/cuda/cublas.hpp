// One GPU's cuBLAS handle, and the call that Sampan makes with it.
#pragma once

#include <cublas_v2.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <sampan/engine/cuda/gemm_mapping.hpp>
#include <sampan/engine/cuda/gpu.hpp>

namespace sampan::detail::nvidia {

inline void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  forget_last_error();
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<OutOfMemory>(call, ": the GPU is out of memory; try a smaller batch");
  fail<DeviceError>(call, " failed with ", cublasGetStatusName(status), " (", cublasGetStatusString(status),
                    "). The cause can be an earlier kernel; run sampan_doctor to check the installation");
}

template <Floating T>
inline constexpr cudaDataType cublas_type = std::same_as<T, float>      ? CUDA_R_32F
                                            : std::same_as<T, double>   ? CUDA_R_64F
                                            : std::same_as<T, bfloat16> ? CUDA_R_16BF
                                                                        : CUDA_R_16F;

/// Its user holds a Gpu::Turn.
class SAMPAN_VISIBLE Cublas final : public LibraryState {
 public:
  static constexpr std::size_t slot = 0;

  explicit Cublas(Gpu& gpu) {
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "cublasCreate");
    handle_.reset(handle);
    void* workspace = nullptr;
    check(cudaMalloc(&workspace, workspace_bytes), "cudaMalloc");
    workspace_.reset(workspace);
    check(cublasSetStream(handle, gpu.stream()), "cublasSetStream");
    // Without one, a captured call allocates inside the graph. Setting the stream resets it, so it comes second.
    check(cublasSetWorkspace(handle, workspace, workspace_bytes), "cublasSetWorkspace");
    // Or partial sums could be rounded to a 16-bit output's type.
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  }

  template <Floating T, Floating Out>
  void multiply(const BlasGemm<T>& gemm, bool tf32, Out* c) const {
    const cublasComputeType_t compute = std::same_as<T, double>          ? CUBLAS_COMPUTE_64F
                                        : std::same_as<T, float> && tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                         : CUBLAS_COMPUTE_32F;
    const Compute<T> one = 1;
    const Compute<T> zero = 0;
    const auto& [batch, m, n, k, first, second] = gemm;
    const Index c_stride = Index{m} * n;
    for (Index done = 0; done < batch; done += most_per_call) {
      const auto count = static_cast<int>(std::min(batch - done, Index{most_per_call}));
      check(cublasGemmStridedBatchedEx(handle_.get(), first.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                                       second.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, m, n, k, &one,
                                       first.data + done * first.batch_stride, cublas_type<T>, first.leading,
                                       first.batch_stride, second.data + done * second.batch_stride, cublas_type<T>,
                                       second.leading, second.batch_stride, &zero, c + done * c_stride,
                                       cublas_type<Out>, m, c_stride, count, compute, CUBLAS_GEMM_DEFAULT),
            "cublasGemmStridedBatchedEx");
    }
  }

 private:
  // Some of cuBLAS's kernels have failed on batches above 65,535, the limit of a grid's last axis. A multiple of 256
  // keeps every piece as well aligned as the first.
  static constexpr int most_per_call = 255 * 256;

  // What NVIDIA recommends for Hopper; earlier GPUs need less.
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20;

  // Only a constructor that fails gets here, and its error is the one to report.
  struct Release {
    void operator()(cublasHandle_t handle) const { static_cast<void>(cublasDestroy(handle)); }
    void operator()(void* block) const { tolerate(cudaFree(block)); }
  };

  std::unique_ptr<void, Release> workspace_;
  std::unique_ptr<cublasContext, Release> handle_;
};

}  // namespace sampan::detail::nvidia
