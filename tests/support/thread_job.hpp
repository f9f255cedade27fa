// A job whose trainers are threads, and that can only gather: for what is built on that alone.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <sampan/core/random.hpp>
#include <sampan/dist/job.hpp>
#include <string>
#include <thread>
#include <vector>

namespace sampan::test {

class ThreadJob final : public dist::Job {
 public:
  /// Runs `body` for each rank, with a random stream seeded by the rank. One that returns has left the job. Gives what
  /// each has thrown, or an empty text.
  static std::vector<std::string> run(Index size, const std::function<void(ThreadJob&)>& body) {
    Room room;
    room.arriving.resize(static_cast<std::size_t>(size));
    room.present = size;
    std::vector<std::string> errors(room.arriving.size());
    std::vector<std::thread> threads;
    threads.reserve(errors.size());
    for (Index rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank] {
        const detail::PrivateRandom random({.seed = static_cast<std::uint64_t>(rank)});
        ThreadJob job(room, rank, size);
        try {
          body(job);
        } catch (const std::exception& error) {
          errors[static_cast<std::size_t>(rank)] = error.what();
        }
        job.finish();
      });
    }
    for (std::thread& thread : threads) thread.join();
    return errors;
  }

  Index rank() const override { return rank_; }
  Index size() const override { return size_; }

  Gathered all_gather(std::string_view bytes) override {
    if (gathers++ == lost_at) throw JobError("lost");
    longest = std::max(longest, bytes.size());
    sent += bytes.size();
    std::unique_lock lock(room_.mutex);
    room_.arriving[static_cast<std::size_t>(rank_)] = bytes;
    const Index round = room_.round;
    ++room_.arrived;
    room_.close_if_full();
    if (!room_.closed.wait_for(lock, std::chrono::minutes(2), [&] { return room_.round > round; })) {
      throw JobError("the other threads have not come");
    }
    return room_.result;
  }

  void finish() override {
    if (std::exchange(has_left_, true)) return;
    const std::lock_guard lock(room_.mutex);
    --room_.present;
    room_.close_if_full();
  }

  Index gathers = 0;
  Index lost_at = -1;  ///< the gather that throws instead
  std::size_t sent = 0;
  std::size_t longest = 0;

 private:
  struct Room {
    void close_if_full() {
      if (arrived < present) return;
      result = std::exchange(arriving, Gathered(arriving.size()));
      arrived = 0;
      ++round;
      closed.notify_all();
    }

    std::mutex mutex;
    std::condition_variable closed;
    Gathered arriving;
    Gathered result;
    Index present = 0;
    Index arrived = 0;
    Index round = 0;
  };

  ThreadJob(Room& room, Index rank, Index size) : room_(room), rank_(rank), size_(size) {}

  void take_over(detail::Attachment /*attachment*/) override {}

  Room& room_;
  Index rank_;
  Index size_;
  bool has_left_ = false;
};

}  // namespace sampan::test
