// Whether operations record what backward needs.
#pragma once

#include <sampan/core/context.hpp>
#include <utility>

namespace sampan {

/// Whether operations on this thread record gradients.
inline bool grad_enabled() { return detail::thread_context().records_gradients; }

/// While one lives, operations on this thread record nothing: `NoGrad no_grad;`.
class [[nodiscard]] NoGrad {
 public:
  NoGrad() : previous_(std::exchange(detail::thread_context().records_gradients, false)) {}
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad() { detail::thread_context().records_gradients = previous_; }

 private:
  bool previous_;
};

}  // namespace sampan
