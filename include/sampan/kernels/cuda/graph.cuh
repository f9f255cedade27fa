// Work on one GPU, captured once as a CUDA graph and then launched as a whole.
#pragma once

#include <memory>
#include <sampan/kernels/cuda/random.cuh>
#include <vector>

namespace sampan::detail::nvidia {

class Graph {
 public:
  /// Runs `work()` on the host, capturing what it queues, and launches that once. Other threads wait for the GPU
  /// meanwhile, or their work would be captured too.
  template <class Work>
  Graph(Gpu& gpu, const Work& work) : gpu_(gpu) {
    const Gpu::Turn turn(gpu_);
    if (thread_context().replayables != nullptr) fail<DeviceError>("a captured step cannot contain another");
    state_.first_random = random_state();
    // Relaxed, because the pool may have to call cudaMalloc.
    check(cudaStreamBeginCapture(gpu_.stream(), cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
    gpu_.set_capture(&state_);
    thread_context().replayables = &replayables_;
    try {
      work();
      check(end_capture(), "cudaStreamEndCapture");
      if (random_state().seed != state_.first_random.seed) fail<ValueError>("a captured step cannot change the seed");
      random_used_ = random_distance(state_.first_random, random_state());
      check(cudaGraphInstantiateWithFlags(&executable_, graph_, 0), "cudaGraphInstantiateWithFlags");
      launch_from(state_.first_random);
    } catch (...) {
      if (gpu_.capture() != nullptr) tolerate(end_capture());
      destroy();
      throw;
    }
  }

  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  ~Graph() {
    try {
      const Gpu::Turn turn(gpu_);
      destroy();
    } catch (const Error&) {
      return;  // the runtime has shut down, and has taken the graph with it
    }
  }

  void replay() const {
    const Gpu::Turn turn(gpu_);
    if (thread_context().replayables != nullptr) fail<DeviceError>("a captured step cannot contain another");
    const RandomState start = random_state();
    launch_from(start);
    set_random_state(random_after(start, random_used_));
    for (const std::shared_ptr<const Replayable>& replayable : replayables_) replayable->replay();
  }

 private:
  cudaError_t end_capture() {
    gpu_.set_capture(nullptr);
    thread_context().replayables = nullptr;
    return cudaStreamEndCapture(gpu_.stream(), &graph_);
  }

  void launch_from(const RandomState& start) const {
    gpu_.upload(gpu_.replay_random(), &start, sizeof start);
    check(cudaGraphLaunch(executable_, gpu_.stream()), "cudaGraphLaunch");
  }

  void destroy() noexcept {
    tolerate(cudaStreamSynchronize(gpu_.stream()));
    if (executable_ != nullptr) tolerate(cudaGraphExecDestroy(executable_));
    if (graph_ != nullptr) tolerate(cudaGraphDestroy(graph_));
    gpu_.discard(state_);
  }

  Gpu& gpu_;
  CaptureState state_;
  RandomState random_used_;
  std::vector<std::shared_ptr<const Replayable>> replayables_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace sampan::detail::nvidia
