// What Sampan keeps of cuDNN for one GPU.
#pragma once

#include <sampan/engine/cuda/conv_plan.hpp>
#include <sampan/engine/cuda/gpu.hpp>
#include <unordered_map>

namespace sampan::detail::nvidia {

/// Its user holds a Gpu::Turn.
class SAMPAN_VISIBLE Cudnn final : public LibraryState {
 public:
  static constexpr std::size_t slot = 1;

  /// The most elements of a tensor that cuDNN is given. Tests lower it.
  Index element_limit = highest<int>;

  explicit Cudnn(Gpu& gpu) : handle_(cudnn_create(cudnnCreate, "cudnnCreate")) {
    check(cudnnSetStream(handle(), gpu.stream()), "cudnnSetStream");
  }

  cudnnHandle_t handle() const { return handle_.get(); }

  ConvPlan& plan_for(const ConvKey& key) { return plans_.try_emplace(key, handle(), key).first->second; }

  void require_within_limit(const char* operation, const char* what, Index elements, const char* remedy) const {
    if (elements <= element_limit) return;
    fail<ShapeError>(operation, ": ", what, " has ", elements, " elements, but cuDNN takes at most ", element_limit,
                     "; ", remedy);
  }

 private:
  CudnnOwner<cudnnHandle_t> handle_;
  std::unordered_map<ConvKey, ConvPlan, ConvKey::Hash> plans_;
};

}  // namespace sampan::detail::nvidia
