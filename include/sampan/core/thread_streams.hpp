// Which random stream each thread draws from.
#pragma once

#include <cstdint>
#include <mutex>
#include <sampan/core/os/process.hpp>
#include <sampan/core/random_state.hpp>

namespace sampan::detail {

/// One thread's random stream. No other thread moves it.
struct ThreadStream {
  enum class Role : std::uint8_t { none, main, other };

  RandomState state;
  Role role = Role::none;    ///< none until it is first used
  bool has_stepped = false;  ///< since it was last set
  std::uint64_t loan = 0;    ///< not zero while it is the relay; see ThreadStreams
};

/// Gives a stream to each thread that draws without having been seeded: a branch, which has the main thread's seed
/// and steps far from those of any other stream.
///
/// A program may also seed, save and load on its main thread, and train on others. While the main thread makes no
/// optimizer step, the first branch is therefore a relay: it is lent to one thread at a time, the main thread's
/// checkpoints hold it, and loading one there brings it back.
class ThreadStreams {
 public:
  /// Starts a stream that was not seeded.
  void begin(ThreadStream& stream);

  /// After a draw or an optimizer step.
  void advance(ThreadStream& stream, const RandomState& state);

  /// A seed or a load. On the main thread, later branches start from it.
  void set(ThreadStream& stream, const RandomState& state);

  /// When its thread ends.
  void give_back(ThreadStream& stream);

  RandomState to_save(const ThreadStream& stream);

  std::mutex& mutex() { return mutex_; }

 private:
  /// Set in the step of every branch. Counting from zero never reaches it.
  static constexpr std::uint64_t branch_mark = std::uint64_t{1} << 62;
  static constexpr std::uint64_t longest_run = std::uint64_t{1} << 40;

  static RandomState branch(const RandomState& origin, std::uint64_t number);

  /// What starts afresh when the main thread is seeded or loads.
  struct Branches {
    explicit Branches(const RandomState& state);

    RandomState origin;
    RandomState relay;
    std::uint64_t relay_first_step;
    std::uint64_t loan = 0;   ///< that of the thread which has the relay
    std::uint64_t count = 0;  ///< of the branches beside the relay
    bool main_has_stepped = false;
  };

  bool has_relay(const ThreadStream& stream) const { return stream.loan != 0 && stream.loan == branches_.loan; }

  std::mutex mutex_;
  Branches branches_{RandomState{}};
  std::uint64_t loans_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/thread_streams.ipp>
#endif
