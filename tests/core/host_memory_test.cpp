#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <sampan/core/host_memory.hpp>
#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace sampan::detail {
namespace {

TEST_CASE("blocks are aligned, large enough, and waste at most an eighth") {
  HostMemory memory;
  for (std::size_t bytes = 0; bytes < (std::size_t{5} << 20); bytes += 1 + bytes / 7) {
    CAPTURE(bytes);
    void* const block = memory.allocate(bytes);
    CHECK(reinterpret_cast<std::uintptr_t>(block) % 64 == 0);
    CHECK(memory.usage().in_use >= bytes);
    CHECK(memory.usage().in_use <= bytes + bytes / 8 + 64);
    memory.zero(block, bytes);
    memory.release(block, bytes);
  }
  CHECK(memory.usage().in_use == 0);
}

TEST_CASE("the block that was freed last is reused first") {
  HostMemory memory;
  void* const first = memory.allocate(1024);
  void* const second = memory.allocate(1024);
  CHECK(first != second);
  memory.release(first, 1024);
  memory.release(second, 1024);
  CHECK(memory.usage().cached == 2048);

  void* const again = memory.allocate(1000);
  CHECK(again == second);
  CHECK(memory.usage().system_allocations == 2);
  CHECK(memory.usage().peak == 2048);

  memory.trim();
  CHECK(memory.usage().cached == 0);
  CHECK(memory.usage().peak == 1024);
  memory.release(again, 1000);
}

TEST_CASE("a repeated step asks the system for nothing") {
  HostMemory memory;
  const auto step = [&] {
    void* const kept = memory.allocate(std::size_t{20} << 20);
    for (const std::size_t bytes : {100, 5000, 3 << 20, 9 << 20, 17 << 20})
      memory.release(memory.allocate(bytes), bytes);
    memory.release(kept, std::size_t{20} << 20);
  };
  step();
  const std::size_t after_first = memory.usage().system_allocations;
  for (int repeat = 0; repeat < 3; ++repeat) step();
  CHECK(memory.usage().system_allocations == after_first);
}

TEST_CASE("the cache stays bounded while sizes change, and keeps what is in use") {
  HostMemory memory;
  std::size_t requests = 0;
  for (std::size_t bytes = 1 << 20; bytes < (std::size_t{64} << 20); bytes += bytes / 7, ++requests) {
    memory.release(memory.allocate(4096), 4096);
    memory.release(memory.allocate(bytes), bytes);
    CHECK(memory.usage().cached <= 3 * memory.usage().peak + (std::size_t{16} << 20));
  }
  CHECK(memory.usage().system_allocations == requests + 1);
}

TEST_CASE("steps of changing sizes share their blocks, and soon need no more") {
  HostMemory memory;
  const auto step = [&](std::size_t batch) {
    const std::vector<std::size_t> sizes{batch * 100000, batch * 100000, batch * 30000, batch * 7000};
    std::vector<void*> blocks;
    blocks.reserve(sizes.size());
    for (const std::size_t bytes : sizes) {
      blocks.push_back(memory.allocate(bytes));
      static_cast<char*>(blocks.back())[bytes - 1] = static_cast<char>(blocks.size());
    }
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      REQUIRE(static_cast<char*>(blocks[i])[sizes[i] - 1] == static_cast<char>(i + 1));
      memory.release(blocks[i], sizes[i]);
    }
  };
  for (std::size_t turn = 0; turn < 128; ++turn) step(1 + turn * 37 % 64);
  const MemoryUsage settled = memory.usage();
  for (std::size_t turn = 0; turn < 256; ++turn) step(1 + turn * 23 % 64);
  CHECK(memory.usage().system_allocations == settled.system_allocations);
  CHECK(memory.usage().cached == settled.cached);
  CHECK(memory.usage().in_use == 0);
}

// Under ASan this needs allocator_may_return_null=1, which the preset sets.
TEST_CASE("after OutOfMemory, smaller requests still succeed") {
  HostMemory memory;
  void* const held = memory.allocate(128);
  for (const std::size_t bytes : {std::size_t{1} << 59, std::size_t{1} << 63, ~std::size_t{0}}) {
    CHECK_THROWS_AS(memory.allocate(bytes), OutOfMemory);
    CHECK_THROWS_WITH(memory.allocate(bytes), ContainsSubstring(text(bytes, " bytes while tensors hold 128 bytes")));
  }
  CHECK(memory.usage().peak == 128);

  void* const next = memory.allocate(256);
  CHECK(memory.usage().in_use == 384);
  memory.release(next, 256);
  memory.release(held, 128);
}

TEST_CASE("threads never get the same block", "[threads]") {
  HostMemory memory;
  std::atomic<int> clashes = 0;
  const auto churn = [&](unsigned char mark) {
    for (std::size_t round = 0; round < 2000; ++round) {
      const std::size_t bytes = 64 * (1 + round % 3);
      auto* const block = static_cast<unsigned char*>(memory.allocate(bytes));
      std::memset(block, mark, bytes);
      if (round % 64 == 0) std::this_thread::yield();
      if (block[0] != mark || block[bytes - 1] != mark) ++clashes;
      memory.release(block, bytes);
    }
  };
  std::thread other(churn, 1);
  churn(2);
  other.join();
  CHECK(clashes == 0);
  CHECK(memory.usage().in_use == 0);
}

}  // namespace
}  // namespace sampan::detail
