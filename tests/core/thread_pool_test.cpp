#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <sampan/core/context.hpp>
#include <sampan/core/thread_pool.hpp>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace sampan::detail {
namespace {

template <class Body>
void pool_run(ThreadPool& pool, int parts, const Body& body) {
  const ThreadPool::Task task = [](const void* closure, int part) { (*static_cast<const Body*>(closure))(part); };
  pool.run(parts, task, &body);
}

/// The counts are not atomic, so TSan also checks that the caller sees what the workers wrote.
bool pool_runs_each_once(ThreadPool& pool, int parts) {
  std::vector<int> runs(static_cast<std::size_t>(parts));
  pool_run(pool, parts, [&](int part) { ++runs[part]; });
  return std::count(runs.begin(), runs.end(), 1) == parts;
}

/// Keeps each part waiting until all have begun, so that the caller cannot take any back.
class PoolMeeting {
 public:
  explicit PoolMeeting(int parts) : missing_(parts) {}
  void join() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    for (--missing_; missing_ > 0; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("the parts did not run side by side");
    }
  }

 private:
  std::atomic<int> missing_;
};

std::vector<std::thread::id> pool_threads_by_part(ThreadPool& pool) {
  std::vector<std::thread::id> ids(static_cast<std::size_t>(pool.threads()));
  PoolMeeting meeting(pool.threads());
  pool_run(pool, pool.threads(), [&](int part) {
    meeting.join();
    ids[part] = std::this_thread::get_id();
  });
  return ids;
}

TEST_CASE("the pool runs every part once", "[threads]") {
  for (const int threads : {1, 2, 3, 5}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 300; ++round) {
      if (!pool_runs_each_once(pool, round % 9)) FAIL(round % 9 << " parts on " << threads << " threads");
    }
  }
}

TEST_CASE("each part keeps its thread, also after the workers have slept", "[threads]") {
  ThreadPool pool(3);
  const std::vector<std::thread::id> ids = pool_threads_by_part(pool);
  CHECK(ids[0] == std::this_thread::get_id());
  CHECK(std::set(ids.begin(), ids.end()).size() == 3);
  for (const int microseconds : {0, 400, 500, 600, 20000}) {
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
    CHECK(pool_threads_by_part(pool) == ids);
  }
}

TEST_CASE("the pool rethrows a worker's exception, and goes on working", "[threads]") {
  ThreadPool pool(3);
  for (const int first_bad : {0, 1, 2}) {
    PoolMeeting meeting(3);
    const auto body = [&](int part) {
      meeting.join();
      if (part >= first_bad) fail<ValueError>("part ", part);
    };
    CHECK_THROWS_WITH(pool_run(pool, 3, body), text("part ", first_bad));
    CHECK_NOTHROW(pool_threads_by_part(pool));
  }
}

TEST_CASE("with more parts than threads, the earliest part's exception still wins", "[threads]") {
  const auto body = [](int part) {
    if (part >= 3) fail<ValueError>("part ", part);
  };
  for (const int threads : {1, 2, 3}) {
    ThreadPool pool(threads);
    CHECK_THROWS_WITH(pool_run(pool, 7, body), "part 3");
  }
}

TEST_CASE("a job inside a job runs on its caller's thread", "[threads]") {
  ThreadPool pool(3);
  PoolMeeting meeting(3);
  std::array<int, 3> stayed{};
  pool_run(pool, 3, [&](int outer) {
    meeting.join();
    const std::thread::id caller = std::this_thread::get_id();
    pool_run(pool, 4, [&](int /*inner*/) { stayed[outer] += std::this_thread::get_id() == caller ? 1 : 0; });
  });
  CHECK(stayed == std::array{4, 4, 4});
}

TEST_CASE("several threads can use and resize the pool at once", "[threads]") {
  ThreadPool pool(2);
  std::atomic<int> wrong = 0;
  const auto use = [&] {
    for (int round = 0; round < 500; ++round) wrong += pool_runs_each_once(pool, 4) ? 0 : 1;
  };
  std::thread first(use);
  std::thread second(use);
  for (int round = 0; round < 20; ++round) {
    pool.resize(1 + round % 3);
    wrong += pool_runs_each_once(pool, 4) ? 0 : 1;
  }
  first.join();
  second.join();
  CHECK(wrong == 0);
}

TEST_CASE("a resized pool uses its new number of threads", "[threads]") {
  ThreadPool pool(2);
  for (const int threads : {4, 1, 2}) {
    pool.resize(threads);
    const std::vector<std::thread::id> ids = pool_threads_by_part(pool);
    CHECK(static_cast<int>(std::set(ids.begin(), ids.end()).size()) == threads);
  }
}

TEST_CASE("a pool of one starts no thread", "[threads]") {
#if defined(_WIN32)
  SKIP_TEST("under Wine, /proc/self is another process");
#endif
  if (!std::filesystem::exists("/proc/self/task")) SKIP_TEST("the system does not list a process's threads");
  const auto listed = [] {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task"))
      names.insert(entry.path().string());
    return names;
  };
  const std::set<std::string> before = listed();
  const auto has_new_thread = [&] {
    const std::set<std::string> now = listed();
    return !std::includes(before.begin(), before.end(), now.begin(), now.end());
  };
  ThreadPool pool(1);
  CHECK(pool_runs_each_once(pool, 5));
  CHECK_FALSE(has_new_thread());
  pool.resize(2);
  CHECK(pool_runs_each_once(pool, 5));
  CHECK(has_new_thread());
}

TEST_CASE("set_num_threads refuses a count out of range") {
  const int before = num_threads();
  CHECK_THROWS_WITH(set_num_threads(0), "set_num_threads: needs 1 to 1024, but got 0");
  CHECK_THROWS_AS(set_num_threads(1025), ValueError);
  CHECK(num_threads() == before);
}

}  // namespace
}  // namespace sampan::detail
