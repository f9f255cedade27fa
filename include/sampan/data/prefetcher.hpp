// Worker threads that make numbered items ahead of their use.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <sampan/core/config.hpp>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Hands out the items [first, last) in order, whichever worker made them. Items are untyped so that this compiles
/// once.
class Prefetcher {
 public:
  using Item = std::shared_ptr<void>;
  using Make = Item (*)(void* closure, Index number);

  /// At most `workers * depth` items are ready or being made. With no workers, take() makes each item itself.
  Prefetcher(Make make, void* closure, Index first, Index last, int workers, int depth);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// Waits only for the items that have been begun.
  ~Prefetcher();

  /// The next item. If making it failed, this throws what that threw, and does not move on.
  Item take();

 private:
  struct Slot {
    Item item;
    std::exception_ptr failure;
  };

  Slot& slot_of(Index number) { return slots_[static_cast<std::size_t>(number) % slots_.size()]; }
  bool has_room() const { return claimed_ - taken_ < static_cast<Index>(slots_.size()); }

  static void serve(Prefetcher* self);

  Make make_;
  void* closure_;
  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  Index taken_;
  Index claimed_;
  Index last_;
  std::vector<Slot> slots_;
  std::vector<std::thread> threads_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/prefetcher.ipp>
#endif
