// The model must be strict, or the tests that run on it show little.
#include "cuda_model/runtime.hpp"

#include <unistd.h>

#include <array>
#include <cstddef>
#include <stdexcept>

#include "support/catch.hpp"

namespace sampan::test {
namespace {

struct ModelledInt {
  ModelledInt() {
    REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    REQUIRE(cudaMalloc(reinterpret_cast<void**>(&device), sizeof(int)) == cudaSuccess);
    REQUIRE(cudaMallocHost(reinterpret_cast<void**>(&pinned), sizeof(int)) == cudaSuccess);
    *pinned = 0;
  }
  ~ModelledInt() { cudaGetLastError(); }

  cudaError_t download(std::size_t bytes = sizeof(int)) const {
    return cudaMemcpyAsync(pinned, device, bytes, cudaMemcpyDeviceToHost, stream);
  }

  cudaStream_t stream = nullptr;
  int* device = nullptr;
  int* pinned = nullptr;
};

/// Asks the operating system, which reports a closed page instead of raising a signal.
bool host_can_read(const void* address) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const bool readable = write(ends[1], address, 1) == 1;
  for (const int end : ends) close(end);
  return readable;
}

}  // namespace

TEST_CASE("the model runs a stream only when the host waits for it, and hides its memory otherwise") {
  const ModelledInt first;
  const ModelledInt second;
  REQUIRE(first.download() == cudaSuccess);
  REQUIRE(cudaStreamSynchronize(second.stream) == cudaSuccess);
  CHECK(*first.pinned == 0);
  REQUIRE(cudaStreamSynchronize(first.stream) == cudaSuccess);
  CHECK(*first.pinned == -1);
  CHECK(host_can_read(first.pinned));
  CHECK_FALSE(host_can_read(first.device));
}

TEST_CASE("the model refuses wrong directions, sizes and devices") {
  const ModelledInt value;
  CHECK(value.download(sizeof(int) + 1) == cudaErrorInvalidValue);
  CHECK(cudaMemcpyAsync(value.pinned, value.device, 1, cudaMemcpyHostToDevice, value.stream) == cudaErrorInvalidValue);
  REQUIRE(cudaSetDevice(1) == cudaSuccess);
  CHECK_FALSE(cuda_model::is_device_memory(value.device, 1));
  CHECK_THROWS_AS(detail::nvidia::enqueue_on_host(value.stream, [] {}), std::logic_error);
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
}

TEST_CASE("in the model, a wait spoils a capture") {
  const ModelledInt value;
  REQUIRE(cudaStreamBeginCapture(value.stream, cudaStreamCaptureModeRelaxed) == cudaSuccess);
  CHECK(cudaStreamSynchronize(value.stream) == cudaErrorStreamCaptureUnsupported);
  CHECK(value.download() == cudaErrorStreamCaptureInvalidated);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(value.stream, &graph) == cudaErrorStreamCaptureInvalidated);
  CHECK(value.download() == cudaSuccess);
}

}  // namespace sampan::test
