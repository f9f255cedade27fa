// Single random numbers, for the choices of augmentation.
#pragma once

#include <sampan/core/error.hpp>
#include <sampan/core/random.hpp>

namespace sampan::detail {

/// Takes the numbers of one random operation in turn.
class UniformDraws {
 public:
  explicit UniformDraws(const RandomState& state = next_random_call()) : stream_(state) {}

  /// In [low, high).
  double between(double low, double high);
  /// In [0, count).
  Index below(Index count) { return static_cast<Index>(between(0, static_cast<double>(count))); }
  bool chance(double probability) { return between(0, 1) < probability; }

 private:
  RandomStream stream_;
  RandomBlock block_{};
  Index taken_ = 0;
};

void check_augment_setting(const char* owner, const char* name, double value, double low, double high);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/augmentation/impl/uniform_draws.ipp>
#endif
