// Whether operations record what backward needs.
#pragma once

#include <sampan/core/context.hpp>
#include <utility>

namespace sampan {

/// Whether operations on this thread record gradients.
inline bool grad_enabled() { return detail::thread_context().records_gradients; }

/// While one lives, operations on this thread record gradients or do not, whatever the scopes around it say.
class [[nodiscard]] GradMode {
 public:
  explicit GradMode(bool enabled) : previous_(std::exchange(detail::thread_context().records_gradients, enabled)) {}
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { detail::thread_context().records_gradients = previous_; }

 private:
  bool previous_;
};

/// While one lives, operations on this thread record nothing: `NoGrad no_grad;`.
class [[nodiscard]] NoGrad : GradMode {
 public:
  NoGrad() : GradMode(false) {}
};

}  // namespace sampan
