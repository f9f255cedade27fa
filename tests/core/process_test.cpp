// Forks, and the ends of threads and of the process. TSan allows no new thread after a fork, so none has its tag.
#include <atomic>
#include <cstdlib>
#include <sampan/core/device.hpp>
#include <sampan/core/random.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/tensor/parameter.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/forked_child.hpp"

namespace sampan::detail {
namespace {

using test::holds_in_child;

/// Returns only if the shared pool runs that many parts side by side.
void meet_in_shared_pool(int parts) {
  std::atomic<int> missing = parts;
  std::atomic<int>* const closure = &missing;
  const ThreadPool::Task task = [](const void* shared, int /*part*/) {
    std::atomic<int>& left = **static_cast<std::atomic<int>* const*>(shared);
    for (--left; left > 0;) std::this_thread::yield();
  };
  context().pool.run(parts, task, &closure);
}

TEST_CASE("a forked child has threads of its own") {
  const int before = num_threads();
  set_num_threads(3);
  meet_in_shared_pool(3);
  CHECK(holds_in_child([] {
    meet_in_shared_pool(3);
    set_num_threads(2);
    meet_in_shared_pool(2);
    return holds_in_child([] {
      set_num_threads(1);
      return true;
    });
  }));
  meet_in_shared_pool(3);
  set_num_threads(before);
}

TEST_CASE("a child that is forked while another thread computes can allocate, seed and resize the pool") {
  const ThreadPool::Task work = [](const void* /*closure*/, int /*part*/) {
    Cpu::memory().release(Cpu::memory().allocate(100), 100);
    manual_seed(1);
  };
  const int before = num_threads();
  set_num_threads(1);
  std::atomic<int> rounds = 0;
  const std::jthread other([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds) context().pool.run(2, work, nullptr);
  });
  while (rounds == 0) std::this_thread::yield();
  for (int child = 0; child < 30; ++child) {
    REQUIRE(holds_in_child([&] {
      work(nullptr, 0);
      set_num_threads(2);
      return true;
    }));
  }
  set_num_threads(before);
}

/// d(w * w)/dw at 3.
float gradient_of_square() {
  Parameter<Shape<>> weight(Tensor<Shape<>>::full(3));
  (weight * weight).backward();
  return weight.grad().item();
}

TEST_CASE("backward works in the destructor of a global") {
  struct AtExit {
    ~AtExit() { std::_Exit(gradient_of_square() == 6 && unowned_parameters().size() == 1 ? 0 : 1); }
  };
  CHECK(holds_in_child([]() -> bool {
    static const AtExit global;
    gradient_of_square();
    std::exit(1);
  }));
}

TEST_CASE("a thread that ends hands its random stream on to the next") {
  const auto draw_in_thread = [](int draws) {
    float last = 0;
    std::thread([&] {
      for (int draw = 0; draw < draws; ++draw) last = Tensor<Shape<>>::rand().item();
    }).join();
    return last;
  };
  manual_seed(5);
  const float second = draw_in_thread(2);
  manual_seed(5);
  CHECK(draw_in_thread(1) != second);
  CHECK(draw_in_thread(1) == second);
}

TEST_CASE("backward works in the destructor of a thread_local") {
  // Not a member: MinGW frees the storage of a thread_local before it runs the destructor.
  static float result = 0;
  struct AtThreadEnd {
    ~AtThreadEnd() { result = gradient_of_square(); }
  };
  std::thread([] {
    thread_local const AtThreadEnd local;
    gradient_of_square();
  }).join();
  CHECK(result == 6);
}

}  // namespace
}  // namespace sampan::detail
