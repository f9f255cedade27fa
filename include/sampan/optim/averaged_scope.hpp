// Evaluating with averaged weights.
#pragma once

#include <memory>
#include <sampan/optim/engine.hpp>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::optim {

/// While it lives, the model holds an averager's weights and buffers. Optimizer::averaged makes one.
class [[nodiscard]] AveragedScope {
 public:
  AveragedScope(std::shared_ptr<detail::OptimizerEngine> engine, std::string_view averager);
  AveragedScope(const AveragedScope&) = delete;
  AveragedScope& operator=(const AveragedScope&) = delete;

  ~AveragedScope();

 private:
  struct Swap {
    detail::Array value;
    detail::Array live;
    detail::Array average;
  };

  std::shared_ptr<detail::OptimizerEngine> engine_;
  detail::OwnWrites own_writes_;
  std::vector<Swap> swaps_;
};

}  // namespace sampan::optim

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/averaged_scope.ipp>
#endif
