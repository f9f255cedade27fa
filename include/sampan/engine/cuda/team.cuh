// Kernels whose threads work together: a team of them takes each row. They cooperate only through CUB and barriers.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/cuda/pack.cuh>

namespace sampan::detail::nvidia {

inline constexpr int warp_threads = 32;
inline constexpr int block_warps = block_threads / warp_threads;

/// A block's shared memory. It has no types, since one kernel can reduce several.
struct TeamMemory {
  struct alignas(32) ForWarp {
    std::byte scratch[64];  // NOLINT(modernize-avoid-c-arrays)
    std::byte total[32];    // NOLINT(modernize-avoid-c-arrays)
  };

  ForWarp warps[block_warps];                // NOLINT(modernize-avoid-c-arrays)
  alignas(32) std::byte block_scratch[512];  // NOLINT(modernize-avoid-c-arrays)
};

/// A warp or a whole block. Which elements a thread takes depends only on the row's length, so sums keep their order.
class Team {
 public:
  SAMPAN_DEVICE Team(int thread, int size, TeamMemory& memory)
      : rank_(thread & (size - 1)), size_(size), memory_(memory), own_(memory.warps[thread / size]) {}

  SAMPAN_DEVICE int rank() const { return rank_; }
  SAMPAN_DEVICE int size() const { return size_; }
  SAMPAN_DEVICE bool leads() const { return rank_ == 0; }

  /// Combines the values of all its threads, which must all call it. Only the leader gets the result.
  template <class Value, class Combine>
  SAMPAN_DEVICE Value reduce(const Value& value, const Combine& combine) const {
    using Warp = cub::WarpReduce<Value>;
    using Block = cub::BlockReduce<Value, block_threads>;
    const Value total = size_ == warp_threads
                            ? Warp(as<typename Warp::TempStorage>(own_.scratch)).Reduce(value, combine)
                            : Block(as<typename Block::TempStorage>(memory_.block_scratch)).Reduce(value, combine);
    if (leads()) as<Value>(own_.total) = total;
    barrier();  // CUB needs one before its scratch is used again
    return total;
  }

  /// The same, but each thread gets it.
  template <class Value, class Combine>
  SAMPAN_DEVICE Value all_reduce(const Value& value, const Combine& combine) const {
    reduce(value, combine);
    const Value total = as<Value>(own_.total);
    barrier();  // or the leader could write the next total too soon
    return total;
  }

  /// The sum of the values of the threads before this one. All must call it.
  template <std::integral Count>
  SAMPAN_DEVICE Count sum_before(Count value) const {
    using Warp = cub::WarpScan<Count>;
    using Block = cub::BlockScan<Count, block_threads, cub::BLOCK_SCAN_WARP_SCANS>;
    Count before = 0;
    if (size_ == warp_threads) {
      Warp(as<typename Warp::TempStorage>(own_.scratch)).ExclusiveSum(value, before);
    } else {
      Block(as<typename Block::TempStorage>(memory_.block_scratch)).ExclusiveSum(value, before);
    }
    barrier();
    return before;
  }

  /// Calls `visit(column, in[column]...)` for this thread's share of some rows, with the elements in Compute<T>.
  template <class Visit, class T, class... More>
  SAMPAN_DEVICE void for_each(Index columns, const Visit& visit, const T* in, const More*... more) const {
    constexpr int run = run_of<T, More...>;
    for (Index first = Index{rank_} * run; first < columns; first += Index{size_} * run) {
      const int count = Pack<T, run>::count_from(first, columns);
      visit_packs<T, run>(first, count, visit, Pack<T, run>::load(in + first, count),
                          Pack<More, run>::load(more + first, count)...);
    }
  }

  /// out[column] = formula(column, in[column]...), likewise. `out` may be one of the inputs.
  template <class T, class Formula, class... In>
  SAMPAN_DEVICE void transform(Index columns, T* out, const Formula& formula, const In*... in) const {
    constexpr int run = run_of<T, In...>;
    for (Index first = Index{rank_} * run; first < columns; first += Index{size_} * run) {
      const int count = Pack<T, run>::count_from(first, columns);
      transformed<T, run>(first, count, formula, Pack<In, run>::load(in + first, count)...).store(out + first, count);
    }
  }

 private:
  /// Sixteen bytes of the widest type.
  template <class... T>
  static constexpr int run_of = std::min({Pack<T>::size...});

  template <class T, std::size_t Bytes>
  SAMPAN_DEVICE static T& as(std::byte (&bytes)[Bytes]) {  // NOLINT(modernize-avoid-c-arrays)
    static_assert(sizeof(T) <= Bytes && alignof(T) <= 32);
    return *reinterpret_cast<T*>(bytes);
  }

  template <class T, int Run, class Visit, class... Packs>
  SAMPAN_DEVICE static void visit_packs(Index first, int count, const Visit& visit, const Packs&... packs) {
    for (int i = 0; i < Run; ++i) {
      if (i < count) visit(first + i, convert<Compute<T>>(packs.values[i])...);
    }
  }

  template <class T, int Run, class Formula, class... Packs>
  SAMPAN_DEVICE static Pack<T, Run> transformed(Index first, int count, const Formula& formula, const Packs&... packs) {
    Pack<T, Run> results{};
    for (int i = 0; i < Run; ++i) {
      if (i < count) results.values[i] = convert<T>(formula(first + i, convert<Compute<T>>(packs.values[i])...));
    }
    return results;
  }

  SAMPAN_DEVICE void barrier() const { size_ == warp_threads ? __syncwarp() : __syncthreads(); }

  int rank_;
  int size_;
  TeamMemory& memory_;
  TeamMemory::ForWarp& own_;
};

/// The shared memory of a block that takes a strip of `block_warps` columns, with a warp's worth of threads for each.
/// Neighbouring threads read neighbouring columns, and then each column's values are brought together in one warp.
template <class Value>
struct StripMemory {
  using Exchange = cub::BlockExchange<Value, block_threads, 1>;

  TeamMemory teams;
  typename Exchange::TempStorage exchange;

  SAMPAN_DEVICE static int column_of(int thread) { return thread % block_warps; }
  /// Among the threads that read its column.
  SAMPAN_DEVICE static int rank_of(int thread) { return thread / block_warps; }

  /// Warp n gets the values of column n, by rank. All threads must call it.
  SAMPAN_DEVICE Value to_warps(int thread, const Value& value) {
    const Value given[] = {value};
    int places[] = {column_of(thread) * warp_threads + rank_of(thread)};
    Value taken[1];
    Exchange(exchange).ScatterToBlocked(given, taken, places);
    __syncthreads();
    return taken[0];
  }
};

#if defined(__CUDACC__)

template <class Memory, class Kernel>
__global__ void run_blocks(SAMPAN_READ_IN_PLACE const Kernel kernel) {
  __shared__ Memory memory;
  await_earlier_kernels();
  kernel(blockIdx.x, gridDim.x, static_cast<int>(threadIdx.x), memory);
}

template <class Memory = TeamMemory, class Kernel>
void enqueue_blocks(cudaStream_t stream, Index blocks, const Kernel& kernel) {
  enqueue<run_blocks<Memory, Kernel>>(stream, blocks, kernel);
}

#else

/// As enqueue_indices_on_host. It calls `thread(block, its number in the block, the block's shared memory)`.
void enqueue_blocks_on_host(cudaStream_t stream, Index blocks, int threads, std::size_t shared_bytes,
                            std::function<void(Index, int, void*)> thread);

template <class Memory = TeamMemory, class Kernel>
void enqueue_blocks(cudaStream_t stream, Index blocks, const Kernel& kernel) {
  enqueue_blocks_on_host(stream, blocks, block_threads, sizeof(Memory), [=](Index block, int thread, void* shared) {
    kernel(block, blocks, thread, *static_cast<Memory*>(shared));
  });
}

#endif

/// Queues `kernel(block, blocks, thread, memory)` for each thread of each block. A block shares one `Memory`.
template <class Memory, class Kernel>
void for_each_block(Cuda device, Index blocks, const Kernel& kernel) {
  if (blocks == 0) return;
  Gpu& gpu = device.memory();
  const Gpu::Turn turn(gpu);
  enqueue_blocks<Memory>(gpu.stream(), blocks, kernel);
  check(cudaGetLastError(), "launching a kernel");
}

inline int team_size_for(Index columns) { return columns <= 1024 ? warp_threads : block_threads; }

/// One thread's part in a launch.
template <class Body>
struct RowKernel {
  Body body;
  Index rows;
  int team_size;

  SAMPAN_DEVICE void operator()(Index block, Index blocks, int thread, TeamMemory& memory) const {
    const Team team(thread, team_size, memory);
    const int teams = block_threads / team_size;
    for (Index row = block * teams + thread / team_size; row < rows; row += blocks * teams) body(team, row);
  }
};

/// Queues `body(team, row)` for each row, in one launch. `body` is as for for_each_index, and `columns` sets the size
/// of a team.
template <class Body>
void for_each_row(Cuda device, Index rows, Index columns, const Body& body) {
  constexpr Index most_blocks = Index{1} << 20;  // further rows wait their turn
  const int team_size = team_size_for(columns);
  for_each_block<TeamMemory>(device, std::min(divide_up(rows, block_threads / team_size), most_blocks),
                             RowKernel<Body>{body, rows, team_size});
}

}  // namespace sampan::detail::nvidia
