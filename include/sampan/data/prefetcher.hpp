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
  SAMPAN_NOINLINE Prefetcher(Make make, void* closure, Index first, Index last, int workers, int depth)
      : make_(make),
        closure_(closure),
        taken_(first),
        claimed_(first),
        last_(last),
        slots_(static_cast<std::size_t>(std::min(Index{workers} * depth, last - first))) {
    const auto wanted = std::min(static_cast<std::size_t>(workers), slots_.size());
    threads_.reserve(wanted);
    try {
      while (threads_.size() < wanted) threads_.emplace_back(serve, this);
    } catch (const std::exception&) {
      // If the system refuses a thread, fewer give the same items.
    }
  }
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// Waits only for the items that have been begun.
  SAMPAN_NOINLINE ~Prefetcher() {
    {
      const std::lock_guard lock(mutex_);
      last_ = claimed_;
    }
    room_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  /// The next item. If making it failed, this throws what that threw, and does not move on.
  SAMPAN_NOINLINE Item take() {
    if (threads_.empty()) {
      Item item = make_(closure_, taken_);
      ++taken_;
      return item;
    }
    std::unique_lock lock(mutex_);
    Slot& slot = slot_of(taken_);
    ready_.wait(lock, [&] { return slot.item || slot.failure; });
    if (slot.failure) std::rethrow_exception(slot.failure);
    ++taken_;
    room_.notify_one();
    return std::move(slot.item);
  }

 private:
  struct Slot {
    Item item;
    std::exception_ptr failure;
  };

  Slot& slot_of(Index number) { return slots_[static_cast<std::size_t>(number) % slots_.size()]; }
  bool has_room() const { return claimed_ - taken_ < static_cast<Index>(slots_.size()); }

  static void serve(Prefetcher* self) {
    std::unique_lock lock(self->mutex_);
    while (true) {
      self->room_.wait(lock, [&] { return self->claimed_ == self->last_ || self->has_room(); });
      if (self->claimed_ == self->last_) return;
      const Index number = self->claimed_++;
      lock.unlock();
      Slot made;
      try {
        made.item = self->make_(self->closure_, number);
      } catch (...) {
        made.failure = std::current_exception();
      }
      lock.lock();
      self->slot_of(number) = std::move(made);
      self->ready_.notify_one();
    }
  }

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
