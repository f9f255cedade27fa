// A model of the cuBLAS calls that Sampan makes. It checks their documented rules, and leaves the meaning of
// transposes and leading dimensions to a real column-major BLAS.
#include <cublas_v2.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "cuda_model/library_model.hpp"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

// Fortran takes the lengths of its character arguments last.
extern "C" void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*, const float*,
                       const int*, const float*, const int*, const float*, float*, const int*, std::size_t,
                       std::size_t);
extern "C" void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*, const double*,
                       const int*, const double*, const int*, const double*, double*, const int*, std::size_t,
                       std::size_t);

struct cublasContext {
  int device = 0;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  bool reduces_in_output_type = true;
};

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace sampan::test::cuda_model {
namespace {

std::optional<DType> blas_element(cudaDataType type) {
  if (type == CUDA_R_32F) return DType::f32;
  if (type == CUDA_R_64F) return DType::f64;
  if (type == CUDA_R_16F) return DType::f16;
  if (type == CUDA_R_16BF) return DType::bf16;
  return std::nullopt;
}

/// The rows of the table of cublasGemmEx that have real data and sum in float or double.
bool blas_supports(cublasComputeType_t compute, DType in, DType out) {
  if (compute == CUBLAS_COMPUTE_64F) return in == DType::f64 && out == in;
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) return in == DType::f32 && out == in;
  return compute == CUBLAS_COMPUTE_32F && in != DType::f64 && (out == in || out == DType::f32);
}

struct StoredMatrices {
  DType type;
  const void* data;
  char operation;
  int rows;  ///< as stored
  int columns;
  int leading;
  Index batch_stride;

  /// op(matrix) is `op_rows` by `op_columns`.
  StoredMatrices(DType element, const void* start, cublasOperation_t op, int op_rows, int op_columns, int ld,
                 Index stride)
      : type(element),
        data(start),
        operation(op == CUBLAS_OP_N ? 'N' : 'T'),
        rows(op == CUBLAS_OP_N ? op_rows : op_columns),
        columns(op == CUBLAS_OP_N ? op_columns : op_rows),
        leading(ld),
        batch_stride(stride) {}

  Index span() const { return rows == 0 || columns == 0 ? 0 : Index{columns - 1} * leading + rows; }
  bool valid(int batch) const {
    if (leading < std::max(rows, 1)) return false;
    return batch == 0 || span() == 0 || holds_elements(type, data, (batch - 1) * batch_stride + span());
  }
  /// With the same layout, gaps included.
  template <class C>
  std::vector<C> widened(int item, bool tf32) const {
    std::vector<C> values(static_cast<std::size_t>(span()));
    for (Index at = 0; at < span(); ++at) {
      const double value = load_element(type, data, item * batch_stride + at);
      values[at] = static_cast<C>(tf32 ? to_tf32(value) : value);
    }
    return values;
  }
};

struct BlasProduct {
  StoredMatrices a;
  StoredMatrices b;
  StoredMatrices c;
  int depth;
  int batch;
  bool tf32;
  bool rounds_partial_sums;
  Blend blend;

  template <class C, class Gemm>
  void run(Gemm gemm, void* result) const {
    // cuBLAS may split a sum. Unless it is told not to, it can then keep the parts in the output's type.
    const int parts = rounds_partial_sums && depth > 1 ? 2 : 1;
    const C one = 1;
    for (int item = 0; item < batch; ++item) {
      const std::vector<C> first = a.widened<C>(item, tf32);
      const std::vector<C> second = b.widened<C>(item, tf32);
      std::vector<C> sums(static_cast<std::size_t>(c.span()));
      for (int part = 0; part < parts; ++part) {
        const int begin = part * (depth / 2);
        const int terms = part + 1 == parts ? depth - begin : depth / 2;
        gemm(&a.operation, &b.operation, &c.rows, &c.columns, &terms, &one,
             first.data() + Index{begin} * (a.operation == 'N' ? a.leading : 1), &a.leading,
             second.data() + Index{begin} * (b.operation == 'N' ? 1 : b.leading), &b.leading, &one, sums.data(),
             &c.leading, 1, 1);
        for (Index column = 0; column < c.columns; ++column) {
          for (Index at = column * c.leading; at < column * c.leading + c.rows; ++at) {
            if (part + 1 == parts) {
              blend.store(c.type, result, item * c.batch_stride + at, sums[at]);
            } else {
              sums[at] = c.type == DType::f16 ? detail::convert<C>(detail::convert<float16>(sums[at]))
                                              : detail::convert<C>(detail::convert<bfloat16>(sums[at]));
            }
          }
        }
      }
    }
  }
};

}  // namespace
}  // namespace sampan::test::cuda_model

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  int device = 0;
  if (cudaGetDevice(&device) != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext{device};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  namespace model = sampan::test::cuda_model;
  if (!model::is_aligned(workspace, 256) || !model::is_device_memory(workspace, bytes))
    return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  if (mode != CUBLAS_DEFAULT_MATH && mode != CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  handle->reduces_in_output_type = mode == CUBLAS_DEFAULT_MATH;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusName(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "CUBLAS_STATUS_INVALID_VALUE";
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return "CUBLAS_STATUS_NOT_SUPPORTED";
  return status == CUBLAS_STATUS_NOT_INITIALIZED ? "CUBLAS_STATUS_NOT_INITIALIZED" : "CUBLAS_STATUS_EXECUTION_FAILED";
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "refused by the model of cuBLAS"; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long stride_a, const void* b, cudaDataType b_type, int ldb,
                                          long long stride_b, const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long stride_c, int batch, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  using namespace sampan::test::cuda_model;
  int current = -1;
  if (cudaGetDevice(&current) != cudaSuccess || current != handle->device || device_of(handle->stream) != current) {
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  // The real one would put allocations into the graph, which Sampan means to avoid.
  if (is_capturing(handle->stream) && handle->workspace == nullptr) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto in = blas_element(a_type);
  const auto out = blas_element(c_type);
  if (!in || !out || a_type != b_type || !blas_supports(compute, *in, *out)) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (std::min({m, n, k, batch}) < 0 || alpha == nullptr || beta == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  if (batch > 65535) return CUBLAS_STATUS_NOT_SUPPORTED;  // reported of some kernels, rather than documented
  const BlasProduct product{{*in, a, op_a, m, k, lda, stride_a},
                            {*in, b, op_b, k, n, ldb, stride_b},
                            {*out, c, CUBLAS_OP_N, m, n, ldc, stride_c},
                            k,
                            batch,
                            compute == CUBLAS_COMPUTE_32F_FAST_TF32,
                            handle->reduces_in_output_type && sampan::size_of(*out) == 2,
                            {*in, alpha, beta}};
  const bool results_overlap = batch > 1 && stride_c < product.c.span();
  if (!product.a.valid(batch) || !product.b.valid(batch) || !product.c.valid(batch) || results_overlap) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  sampan::detail::nvidia::enqueue_on_host(handle->stream, [product, c] {
    if (product.a.type == sampan::DType::f64) return product.run<double>(dgemm_, c);
    product.run<float>(sgemm_, c);
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
