// Counter-based random numbers: each is a pure function of the seed and of where it is used, so threads, devices
// and standard libraries cannot change it.
#pragma once

#include <cmath>
#include <cstdint>
#include <sampan/core/context.hpp>
#include <sampan/core/random_state.hpp>
#include <utility>

namespace sampan {

/// Where this thread's random stream stands.
RandomState random_state();

/// Continues this thread's random stream from there.
void set_random_state(const RandomState& state);

/// Restarts the initialisers, dropout, random tensors and shuffles that this thread makes from now on. A program starts
/// with seed 0. A thread that has not been seeded when it first draws gets a stream that follows the main thread's
/// seed; such threads get theirs in the order in which they first draw. A program may also seed, save and load on its
/// main thread while another does all the training, and that run resumes exactly too.
inline void manual_seed(std::uint64_t seed) { set_random_state({.seed = seed}); }

namespace detail {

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

/// While one lives, this thread draws from the given stream, and its usual one stands still.
class [[nodiscard]] PrivateRandom {
 public:
  explicit PrivateRandom(const RandomState& state);
  PrivateRandom(const PrivateRandom&) = delete;
  PrivateRandom& operator=(const PrivateRandom&) = delete;
  ~PrivateRandom();

 private:
  RandomState state_;
  RandomState* previous_;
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

/// What a checkpoint keeps: this thread's stream, or that of the run which the main thread has left to another.
RandomState random_state_to_save();

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/random.ipp>
#endif
