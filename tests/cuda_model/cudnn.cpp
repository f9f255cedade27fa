// The model of cuDNN: handles, batch norm and average pooling.
#include <cmath>
#include <stdexcept>
#include <utility>
#include <vector>

#include "cuda_model/cudnn_model.hpp"

namespace sampan::test::cuda_model {
namespace {

DType cudnn_element(cudnnDataType_t type) {
  if (type == CUDNN_DATA_FLOAT) return DType::f32;
  if (type == CUDNN_DATA_DOUBLE) return DType::f64;
  if (type == CUDNN_DATA_HALF) return DType::f16;
  if (type == CUDNN_DATA_BFLOAT16) return DType::bf16;
  throw std::logic_error("the model of cuDNN knows only real element types");
}

struct ModelledNorm {
  DescribedTensor x;
  DescribedTensor per_channel;

  double count() const { return static_cast<double>(x.extents[0]) * x.extents[2] * x.extents[3]; }
  double parameter(const void* values, int channel) const {
    return load_element(per_channel.type, values, per_channel.at(0, channel, 0, 0));
  }
  void set_parameter(const Blend& blend, void* values, int channel, double value) const {
    blend.store(per_channel.type, values, per_channel.at(0, channel, 0, 0), value);
  }
  /// For each channel, the sum of `term(position, channel)`.
  template <class Term>
  std::vector<double> sums(const Term& term) const {
    std::vector<double> all(static_cast<std::size_t>(x.extents[1]));
    x.for_each([&](int n, int c, int h, int w) { all[c] += term(x.at(n, c, h, w), c); });
    return all;
  }

  cudnnStatus_t validate(cudnnBatchNormMode_t mode, double epsilon, std::initializer_list<const void*> tensors,
                         std::initializer_list<const void*> parameters) const {
    // Limits that are reported rather than documented: bfloat16 depends on the GPU, and a long batch is refused.
    if (mode != CUDNN_BATCHNORM_SPATIAL || x.type == DType::bf16 || x.extents[0] > 65535)
      return CUDNN_STATUS_NOT_SUPPORTED;
    bool valid = epsilon >= CUDNN_BN_MIN_EPSILON && count() > 1 &&
                 per_channel.extents == std::array{1, x.extents[1], 1, 1} &&
                 per_channel.type == (x.type == DType::f64 ? DType::f64 : DType::f32);
    for (const void* tensor : tensors) valid = valid && x.is_in(tensor);
    for (const void* values : parameters) valid = valid && per_channel.is_in(values);
    return valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
  }
};

struct ModelledPool {
  DescribedTensor x;
  DescribedTensor y;
  cudnnPoolingMode_t mode{};
  std::array<int, 2> window{};
  std::array<int, 2> padding{};
  std::array<int, 2> stride{};
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;

  ModelledPool(cudnnPoolingDescriptor_t pool, cudnnTensorDescriptor_t x_descriptor,
               cudnnTensorDescriptor_t y_descriptor)
      : x(read_descriptor(x_descriptor)), y(read_descriptor(y_descriptor)) {
    cudnnNanPropagation_t nan{};
    expect_success(cudnnGetPooling2dDescriptor(pool, &mode, &nan, &window[0], &window[1], &padding[0], &padding[1],
                                               &stride[0], &stride[1]));
    std::array<int, 4> output{};
    expect_success(
        cudnnGetPooling2dForwardOutputDim(pool, x_descriptor, &output[0], &output[1], &output[2], &output[3]));
    if (x.type != y.type || output != y.extents) status = CUDNN_STATUS_BAD_PARAM;
    const bool averages =
        mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING || mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
    if (!averages || padding[0] >= window[0] || padding[1] >= window[1]) status = CUDNN_STATUS_NOT_SUPPORTED;
  }

  /// Calls `term(position in x, position in y, share)` for every value that goes into an average.
  template <class Term>
  void for_each_term(const Term& term) const {
    std::vector<Index> inside;
    y.for_each([&](int n, int c, int p, int q) {
      inside.clear();
      for (int tap = 0; tap < window[0] * window[1]; ++tap) {
        const int h = p * stride[0] - padding[0] + tap / window[1];
        const int w = q * stride[1] - padding[1] + tap % window[1];
        if (h >= 0 && h < x.extents[2] && w >= 0 && w < x.extents[3]) inside.push_back(x.at(n, c, h, w));
      }
      const double divisor = mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? window[0] * window[1]
                                                                                 : static_cast<double>(inside.size());
      for (const Index at : inside) term(at, y.at(n, c, p, q), 1 / divisor);
    });
  }

  cudnnStatus_t run(cudnnHandle_t handle, bool forward, const Blend& blend, const void* from, void* to) const {
    if (status != CUDNN_STATUS_SUCCESS) return status;
    if (!(forward ? x : y).is_in(from) || !(forward ? y : x).is_in(to)) return CUDNN_STATUS_BAD_PARAM;
    return run_on(handle, [pool = *this, forward, blend, from, to] {
      const DescribedTensor& result = forward ? pool.y : pool.x;
      std::vector<double> sums(static_cast<std::size_t>(result.span()));
      pool.for_each_term([&](Index in, Index out, double share) {
        sums[forward ? out : in] += share * load_element(result.type, from, forward ? in : out);
      });
      result.for_each([&](int n, int c, int h, int w) {
        blend.store(result.type, to, result.at(n, c, h, w), sums[result.at(n, c, h, w)]);
      });
    });
  }
};

}  // namespace

CudnnControls& cudnn_controls() {
  static CudnnControls controls;
  return controls;
}

void expect_success(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw std::logic_error(cudnnGetErrorString(status));
}

DescribedTensor read_descriptor(cudnnTensorDescriptor_t descriptor) {
  DescribedTensor tensor{};
  cudnnDataType_t type{};
  int rank = 0;
  expect_success(cudnnGetTensorNdDescriptor(descriptor, 4, &type, &rank, tensor.extents.data(), tensor.strides.data()));
  if (rank != 4) throw std::logic_error("the model of cuDNN knows only tensors of rank 4");
  tensor.type = cudnn_element(type);
  return tensor;
}

DescribedTensor read_descriptor(cudnnFilterDescriptor_t descriptor) {
  cudnnDataType_t type{};
  cudnnTensorFormat_t format{};
  std::array<int, 4> extents{};
  auto& [k, c, r, s] = extents;
  expect_success(cudnnGetFilter4dDescriptor(descriptor, &type, &format, &k, &c, &r, &s));
  return {cudnn_element(type), extents,
          format == CUDNN_TENSOR_NHWC ? std::array{r * s * c, 1, s * c, c} : std::array{c * r * s, r * s, s, 1}};
}

cudnnStatus_t run_on(cudnnHandle_t handle, std::function<void()> kernel) {
  int current = -1;
  if (cudaGetDevice(&current) != cudaSuccess || current != handle->device || device_of(handle->stream) != current) {
    return CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
  }
  if (cudnn_controls().status != CUDNN_STATUS_SUCCESS) return cudnn_controls().status;
  ++cudnn_controls().calls;
  detail::nvidia::enqueue_on_host(handle->stream, std::move(kernel));
  return CUDNN_STATUS_SUCCESS;
}

// These have C linkage, so they are cuDNN's functions although they stand in a namespace.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  int device = 0;
  if (cudaGetDevice(&device) != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext{device};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  if (device_of(stream) != handle->device) return CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha,
                                                     const void* beta, cudnnTensorDescriptor_t x_descriptor,
                                                     const void* x, cudnnTensorDescriptor_t y_descriptor, void* y,
                                                     cudnnTensorDescriptor_t per_channel, const void* scale,
                                                     const void* bias, double factor, void* running_mean,
                                                     void* running_variance, double epsilon, void* saved_mean,
                                                     void* saved_inverse_std) {
  const ModelledNorm norm{read_descriptor(x_descriptor), read_descriptor(per_channel)};
  if (read_descriptor(y_descriptor) != norm.x) return CUDNN_STATUS_BAD_PARAM;
  const cudnnStatus_t status = norm.validate(
      mode, epsilon, {x, y}, {scale, bias, running_mean, running_variance, saved_mean, saved_inverse_std});
  if (status != CUDNN_STATUS_SUCCESS) return status;
  const Blend blend(norm.x.type, alpha, beta);
  return run_on(handle, [=] {
    const auto value = [&](Index at) { return load_element(norm.x.type, x, at); };
    const auto mean = norm.sums([&](Index at, int /*c*/) { return value(at) / norm.count(); });
    const auto variance = norm.sums([&](Index at, int c) { return std::pow(value(at) - mean[c], 2) / norm.count(); });
    const auto save = [&](void* values, int c, double saved) {
      store_element(norm.per_channel.type, values, c, saved);
    };
    for (int c = 0; c < norm.x.extents[1]; ++c) {
      const double unbiased = variance[c] * norm.count() / (norm.count() - 1);
      save(running_mean, c, norm.parameter(running_mean, c) * (1 - factor) + mean[c] * factor);
      save(running_variance, c, norm.parameter(running_variance, c) * (1 - factor) + unbiased * factor);
      save(saved_mean, c, mean[c]);
      save(saved_inverse_std, c, 1 / std::sqrt(variance[c] + epsilon));
    }
    norm.x.for_each([&](int n, int c, int h, int w) {
      const Index at = norm.x.at(n, c, h, w);
      const double normal = (value(at) - mean[c]) / std::sqrt(variance[c] + epsilon);
      blend.store(norm.x.type, y, at, normal * norm.parameter(scale, c) + norm.parameter(bias, c));
    });
  });
}

cudnnStatus_t cudnnBatchNormalizationBackward(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* data_alpha,
                                              const void* data_beta, const void* parameter_alpha,
                                              const void* parameter_beta, cudnnTensorDescriptor_t x_descriptor,
                                              const void* x, cudnnTensorDescriptor_t dy_descriptor, const void* dy,
                                              cudnnTensorDescriptor_t dx_descriptor, void* dx,
                                              cudnnTensorDescriptor_t per_channel, const void* scale, void* dscale,
                                              void* dbias, double epsilon, const void* saved_mean,
                                              const void* saved_inverse_std) {
  const ModelledNorm norm{read_descriptor(x_descriptor), read_descriptor(per_channel)};
  // Working in place is not among the documented uses.
  if (read_descriptor(dy_descriptor) != norm.x || read_descriptor(dx_descriptor) != norm.x || dx == dy)
    return CUDNN_STATUS_BAD_PARAM;
  const cudnnStatus_t status =
      norm.validate(mode, epsilon, {x, dy, dx}, {scale, dscale, dbias, saved_mean, saved_inverse_std});
  if (status != CUDNN_STATUS_SUCCESS) return status;
  const Blend data_blend(norm.x.type, data_alpha, data_beta);
  const Blend parameter_blend(norm.x.type, parameter_alpha, parameter_beta);
  return run_on(handle, [=] {
    // The saved statistics are only a cache. The model takes the mean from it and works the deviation out again, so
    // that both a wrong cache and a wrong epsilon show.
    const auto centred = [&](Index at, int c) {
      return load_element(norm.x.type, x, at) - norm.parameter(saved_mean, c);
    };
    const auto variance = norm.sums([&](Index at, int c) { return std::pow(centred(at, c), 2) / norm.count(); });
    const auto normal = [&](Index at, int c) { return centred(at, c) / std::sqrt(variance[c] + epsilon); };
    const auto gradient = [&](Index at, int /*c*/) { return load_element(norm.x.type, dy, at); };
    const auto totals = norm.sums(gradient);
    const auto products = norm.sums([&](Index at, int c) { return gradient(at, c) * normal(at, c); });
    for (int c = 0; c < norm.x.extents[1]; ++c) {
      norm.set_parameter(parameter_blend, dbias, c, totals[c]);
      norm.set_parameter(parameter_blend, dscale, c, products[c]);
    }
    norm.x.for_each([&](int n, int c, int h, int w) {
      const Index at = norm.x.at(n, c, h, w);
      const double direct = gradient(at, c) - (totals[c] + normal(at, c) * products[c]) / norm.count();
      data_blend.store(norm.x.type, dx, at, direct * norm.parameter(scale, c) * norm.parameter(saved_inverse_std, c));
    });
  });
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor, const void* alpha,
                                  cudnnTensorDescriptor_t x_descriptor, const void* x, const void* beta,
                                  cudnnTensorDescriptor_t y_descriptor, void* y) {
  const ModelledPool pool(descriptor, x_descriptor, y_descriptor);
  return pool.run(handle, true, {pool.x.type, alpha, beta}, x, y);
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor, const void* alpha,
                                   cudnnTensorDescriptor_t y_descriptor, const void* y,
                                   cudnnTensorDescriptor_t dy_descriptor, const void* dy,
                                   cudnnTensorDescriptor_t x_descriptor, const void* x, const void* beta,
                                   cudnnTensorDescriptor_t dx_descriptor, void* dx) {
  const ModelledPool pool(descriptor, dx_descriptor, dy_descriptor);
  if (read_descriptor(x_descriptor) != pool.x || read_descriptor(y_descriptor) != pool.y || !pool.x.is_in(x) ||
      !pool.y.is_in(y)) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return pool.run(handle, false, {pool.x.type, alpha, beta}, dy, dx);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace sampan::test::cuda_model
