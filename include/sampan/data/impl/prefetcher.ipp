// The bodies of data/prefetcher.hpp.
#pragma once

#include <sampan/data/prefetcher.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE Prefetcher::Prefetcher(Make make, void* closure, Index first, Index last, int workers,
                                                   int depth)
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

SAMPAN_BODY SAMPAN_NOINLINE Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    last_ = claimed_;
  }
  room_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

SAMPAN_BODY SAMPAN_NOINLINE Prefetcher::Item Prefetcher::take() {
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

SAMPAN_BODY void Prefetcher::serve(Prefetcher* self) {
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

}  // namespace sampan::detail
