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
  double between(double low, double high) {
    if (taken_ % 4 == 0) block_ = stream_.block(0, taken_ / 4);
    return low + (high - low) * (block_.words[taken_++ % 4] * 0x1p-32);
  }
  /// In [0, count).
  Index below(Index count) { return static_cast<Index>(between(0, static_cast<double>(count))); }
  bool chance(double probability) { return between(0, 1) < probability; }

 private:
  RandomStream stream_;
  RandomBlock block_{};
  Index taken_ = 0;
};

inline void check_augment_setting(const char* owner, const char* name, double value, double low, double high) {
  if (value >= low && value <= high) return;
  fail<ValueError>(owner, ": ", name, " is ", value, ", but must be from ", low, " to ", high);
}

}  // namespace sampan::detail
