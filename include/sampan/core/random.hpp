// Counter-based random numbers: each is a pure function of the seed and of where it is used, so threads, devices
// and standard libraries cannot change it.
#pragma once

#include <cmath>
#include <cstdint>
#include <sampan/core/context.hpp>
#include <utility>

namespace sampan {

/// Everything needed to continue the random stream.
struct RandomState {
  std::uint64_t seed = 0;
  std::uint64_t step = 0;  ///< advanced by each optimizer step
  std::uint64_t call = 0;  ///< advanced by each random operation, and reset by a step

  friend bool operator==(const RandomState&, const RandomState&) = default;
};

/// Where the random stream stands.
RandomState random_state();

/// Continues the random stream from there.
void set_random_state(const RandomState& state);

/// Restarts initialisers, dropout, random tensors and shuffles made from now on. A program starts with seed 0.
inline void manual_seed(std::uint64_t seed) { set_random_state({.seed = seed}); }

namespace detail {

struct RandomBlock {
  std::uint32_t words[4];  // NOLINT(modernize-avoid-c-arrays): device code cannot index a std::array
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).
SAMPAN_HD RandomBlock philox(std::uint64_t key, std::uint64_t counter_low, std::uint64_t counter_high) {
  auto a = static_cast<std::uint32_t>(counter_low);
  auto b = static_cast<std::uint32_t>(counter_low >> 32);
  auto c = static_cast<std::uint32_t>(counter_high);
  auto d = static_cast<std::uint32_t>(counter_high >> 32);
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t from_a = std::uint64_t{0xD2511F53U} * a;
    const std::uint64_t from_c = std::uint64_t{0xCD9E8D57U} * c;
    a = static_cast<std::uint32_t>(from_c >> 32) ^ b ^ key_low;
    b = static_cast<std::uint32_t>(from_c);
    c = static_cast<std::uint32_t>(from_a >> 32) ^ d ^ key_high;
    d = static_cast<std::uint32_t>(from_a);
    key_low += 0x9E3779B9U;
    key_high += 0xBB67AE85U;
  }
  return {{a, b, c, d}};
}

/// The random numbers of one operation. Element i of a sample takes word i % 4 of `block(sample, i / 4)`, so what a
/// sample gets does not depend on the size of the batch around it.
class RandomStream {
 public:
  SAMPAN_HD explicit RandomStream(const RandomState& state) {
    const RandomBlock mixed = philox(state.seed, state.step, state.call);
    key_ = std::uint64_t{mixed.words[1]} << 32 | mixed.words[0];
  }

  SAMPAN_HD RandomBlock block(Index sample, Index position) const {
    return philox(key_, static_cast<std::uint64_t>(position), static_cast<std::uint64_t>(sample));
  }

 private:
  std::uint64_t key_;
};

/// In [0, 1), from the top 24 bits, so that it is exact in float.
SAMPAN_HD float unit_interval(std::uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24F; }

/// While one lives, this thread draws from a stream of its own, and the shared one stands still for it.
class [[nodiscard]] PrivateRandom {
 public:
  explicit PrivateRandom(const RandomState& state);
  PrivateRandom(const PrivateRandom&) = delete;
  PrivateRandom& operator=(const PrivateRandom&) = delete;
  ~PrivateRandom();

 private:
  RandomCursor cursor_;
  RandomCursor* previous_;
};

/// Claims the next call of the current step.
RandomState claim_random_call();

/// Stands between operations and the stream, to give them the same calls a second time.
struct SAMPAN_VISIBLE RandomSource {
  virtual ~RandomSource() = default;
  virtual RandomState random_call() = 0;
};

/// Where a random operation is to draw from.
RandomState next_random_call();

void advance_random_step();

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/random.ipp>
#endif
