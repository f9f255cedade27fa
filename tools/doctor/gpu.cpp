// sampan_doctor_gpu: the part of sampan_doctor that links NVIDIA's libraries. It exits 1 if a GPU fails.
#include <cudnn.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <sampan/cuda.hpp>
#include <string>

#include "trial.hpp"

namespace {

using namespace sampan;
using detail::text;

bool try_gpu(int ordinal) {
  const std::string topic = text("cuda:", ordinal);
  if (const gpu::Diagnosis found = gpu::diagnose(ordinal); !found) {
    doctor::print_row(topic, "FAILED: " + found.message);
    return false;
  }
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    detail::nvidia::check(cudaDeviceGetAttribute(&value, which, ordinal), "cudaDeviceGetAttribute");
    return value;
  };
  doctor::print_row(topic, text("compute capability ", attribute(cudaDevAttrComputeCapabilityMajor), ".",
                                attribute(cudaDevAttrComputeCapabilityMinor)));
  const gpu::Scope scope(Cuda{ordinal});
  const std::int64_t before = gpu::convolution_fallbacks();
  if (!doctor::try_training<Cuda>(topic)) return false;
  const std::int64_t fallbacks = gpu::convolution_fallbacks() - before;
  doctor::print_row(
      topic, text(fallbacks, " convolution pass(es) fell back from cuDNN",
                  fallbacks == 0
                      ? ""
                      : " to a slow kernel. Set CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stdout for cuDNN's reason"));
  return true;
}

}  // namespace

int main() try {
  const std::size_t cudnn = cudnnGetVersion();
  doctor::print_row("cuDNN", text(cudnn / 10000, ".", cudnn / 100 % 100, ".", cudnn % 100));
  if (gpu::count() == 0) {
    doctor::print_row("GPU", "unusable: " + gpu::diagnose().message);
    return 1;
  }
  bool all_work = true;
  for (int ordinal = 0; ordinal < gpu::count(); ++ordinal) all_work = try_gpu(ordinal) && all_work;
  return all_work ? 0 : 1;
} catch (const std::exception& error) {
  doctor::print_row("GPU", std::string("FAILED: ") + error.what());
  return 1;
}
