// What a program without CUDA says of the GPU.
#pragma once

#include <sampan/engine/cuda/find_driver.hpp>
#include <string>

namespace examples {

/// What a program that was built without CUDA says when it is asked for a GPU.
inline sampan::gpu::Diagnosis built_without_cuda() {
  const std::string remedy =
      "this program was built without CUDA; install the CUDA Toolkit and cuDNN, and configure with -DSAMPAN_CUDA=ON";
  const sampan::gpu::Diagnosis driver = sampan::gpu::find_driver().diagnosis;
  if (driver) return {sampan::gpu::Problem::other, remedy};
  return {driver.problem, driver.message + ". Besides, " + remedy};
}

}  // namespace examples
