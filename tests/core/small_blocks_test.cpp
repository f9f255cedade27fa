#include <cstring>
#include <sampan/core/small_blocks.hpp>
#include <thread>
#include <vector>

#include "support/catch.hpp"

using namespace sampan::detail;

TEST_CASE("a dropped small block serves the next request of its size, and no larger one") {
  void* const block = take_small_block(100);
  drop_small_block(block, 100);
  void* const larger = take_small_block(129);
  void* const same = take_small_block(128);
  CHECK(larger != block);
  CHECK(same == block);
  std::memset(same, 1, 128);
  drop_small_block(same, 128);
  drop_small_block(larger, 129);
}

TEST_CASE("a thread keeps a bounded amount of small blocks, also those that another made", "[threads]") {
  constexpr std::size_t size = 512;
  std::vector<void*> blocks(2 * SpareBlocks::most_bytes / size);
  for (void*& block : blocks) block = take_small_block(size);
  std::size_t kept = 0;
  std::thread([&] {
    drop_small_block(take_small_block(size), size);
    for (void* block : blocks) drop_small_block(block, size);
    void* spare = thread_context().spare_blocks.first[size / SpareBlocks::granule - 1];
    for (; spare != nullptr; spare = *static_cast<void**>(spare)) kept += size;
  }).join();
  CHECK(kept == SpareBlocks::most_bytes);
}
