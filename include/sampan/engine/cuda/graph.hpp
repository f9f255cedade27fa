// Work on one GPU, captured once as a CUDA graph and then launched as a whole.
#pragma once

#include <exception>
#include <memory>
#include <sampan/core/array.hpp>
#include <sampan/engine/cuda/gpu.hpp>
#include <sampan/engine/cuda/random_distance.hpp>
#include <vector>

namespace sampan::detail::nvidia {

class Graph {
 public:
  /// Runs `work()` on the host, capturing what it queues, and launches that once. It returns the arrays that are to be
  /// read after each launch. Other threads wait for the GPU meanwhile, or their work would be captured too.
  template <class Work>
  Graph(Gpu& gpu, const Work& work) : gpu_(gpu) {
    const Gpu::Turn turn(gpu_);
    begin_capture();
    std::exception_ptr failure;
    try {
      outputs_ = work();
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      // Also after a failure: the host believes in what was queued up to there, such as gradients and step counts.
      end_capture_and_launch();
      if (!failure) check_repeatable();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
    if (!failure) return;
    destroy();
    std::rethrow_exception(failure);
  }

  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { destroy(); }

  const std::vector<Array>& outputs() const { return outputs_; }

  void replay() const {
    refuse_nesting();
    const Gpu::Turn turn(gpu_);
    for (const std::shared_ptr<const Replayable>& replayable : replayables_) replayable->check();
    const RandomState start = random_state();
    launch_from(start);
    set_random_state(random_after(start, random_used_));
    for (const std::shared_ptr<const Replayable>& replayable : replayables_) replayable->replay();
  }

 private:
  static void refuse_nesting() {
    if (thread_context().replayables != nullptr) fail<DeviceError>("a captured step cannot contain another");
  }

  void begin_capture() {
    refuse_nesting();
    state_.first_random = random_state();
    // Relaxed, because the pool may have to call cudaMalloc.
    check(cudaStreamBeginCapture(gpu_.stream(), cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
    gpu_.set_capture(&state_);
    thread_context().replayables = &replayables_;
  }

  void end_capture_and_launch() {
    gpu_.set_capture(nullptr);
    thread_context().replayables = nullptr;
    random_used_ = random_distance(state_.first_random, random_state());
    check(cudaStreamEndCapture(gpu_.stream(), &graph_), "cudaStreamEndCapture");
    check(cudaGraphInstantiateWithFlags(&executable_, graph_, 0), "cudaGraphInstantiateWithFlags");
    launch_from(state_.first_random);
  }

  /// A replay reads and writes the same addresses, so the work must leave every tensor at the one that it had.
  void check_repeatable() const {
    if (random_state().seed != state_.first_random.seed) fail<ValueError>("a captured step cannot change the seed");
    for (const std::shared_ptr<const Replayable>& replayable : replayables_) replayable->check();
    std::vector<void*> returned;
    returned.reserve(outputs_.size());
    for (const Array& output : outputs_) returned.push_back(output.storage().data());
    if (!state_.reservation.retired.empty() || gpu_.pool().holds_other_than(state_.reservation, returned)) {
      fail<ValueError>(
          "a captured step cannot keep a tensor that it makes, or drop one that it finds; instead of total = total + "
          "x, write total.assign(total + x)");
    }
  }

  void launch_from(const RandomState& start) const {
    if (state_.draws) gpu_.upload(gpu_.replay_random(), &start, sizeof start);
    check(cudaGraphLaunch(executable_, gpu_.stream()), "cudaGraphLaunch");
  }

  void destroy() noexcept {
    // CUDA lets a launch that is in flight finish, and the pool reuses memory in stream order.
    if (executable_ != nullptr) tolerate(cudaGraphExecDestroy(executable_));
    if (graph_ != nullptr) tolerate(cudaGraphDestroy(graph_));
    gpu_.discard(state_);
  }

  Gpu& gpu_;
  CaptureState state_;
  RandomState random_used_;
  std::vector<std::shared_ptr<const Replayable>> replayables_;
  std::vector<Array> outputs_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace sampan::detail::nvidia
