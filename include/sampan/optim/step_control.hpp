// Policies that decide when a step is made, and at what scale its gradients are computed.
#pragma once

#include <cstdint>
#include <sampan/engine/problems/update.hpp>
#include <sampan/optim/policy.hpp>

namespace sampan::optim {

/// Makes one update of every `steps` calls, with the mean of their gradients, weighted as their losses are. A plain
/// scalar counts as 1, and a loss of weight zero adds nothing, whatever it holds. Row-sparse gradients stay sparse, and
/// a parameter that is frozen within a group still gets what was gathered before.
///
/// On the CPU, a call that is not finite throws and leaves the group as it was. On a GPU and in a job, the group is
/// checked when it closes, and is dropped whole. A checkpoint holds an open group, which another number of trainers
/// refuses to resume.
///
/// A sum of losses whose weights change their ratio from call to call is refused, as is any sum in a captured step, and
/// a product or a quotient of two losses. `Loss(a + b, a.weight())` states one weight for the whole. Paddle's merge is
/// not weighted. To compare a sum's weights, a call waits for the GPU.
struct GradientMerge {
  static constexpr Stage stage = Stage::merge;
  static constexpr std::string_view name = "gradient_merge";

  std::int64_t steps = 1;

  void validate() const { detail::check_positive(name, "steps", static_cast<double>(steps)); }
};

/// Skips a step whose loss or gradient is infinite or NaN, which is otherwise a NonFiniteError. Under GradientMerge it
/// skips the whole group.
struct SkipNonFinite {
  static constexpr Stage stage = Stage::check;
  static constexpr std::string_view name = "skip_non_finite";

  std::int64_t max_skips = 100;  ///< in a row; one more such step is an error after all

  void validate() const { detail::check_setting(name, "max_skips", static_cast<double>(max_skips)); }
};

/// Keeps small float16 gradients from vanishing: backward starts from the loss times a scale, which the step takes out
/// again. A step that overflows is skipped. The scale stays within [1, 2^64]. Unlike in PyTorch and Paddle, a skipped
/// step advances no count and no schedule.
struct LossScaler {
  static constexpr Stage stage = Stage::scale;
  static constexpr std::string_view name = "loss_scaler";

  double initial_scale = 65536;
  double growth = 2;
  double backoff = 0.5;
  std::int64_t growth_interval = 2000;  ///< after this many good steps in a row, scale *= growth
  std::int64_t backoff_interval = 1;    ///< after this many skipped ones in a row, scale *= backoff
  std::int64_t max_skips = 100;         ///< as in SkipNonFinite

  void validate() const;
};

}  // namespace sampan::optim

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/step_control.ipp>
#endif
