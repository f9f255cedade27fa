// Splitting a kernel's work over the thread pool. A result depends only on the sizes and the thread count.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/core/array.hpp>
#include <sampan/core/context.hpp>

namespace sampan::detail::cpu {

/// The least work that is worth a thread, in simple element-wise operations on floats (about 4 microseconds).
inline constexpr Index work_per_thread = 16384;

/// Into how many parts to cut `count` items, each of which costs `work_per_item`.
inline int part_count(Index count, Index work_per_item) {
  // Divisions are a large part of a small operation.
  constexpr Index shared_work = 2 * work_per_thread;
  if (count < shared_work && work_per_item < shared_work && count * work_per_item < shared_work) return 1;
  const Index least_items = divide_up(work_per_thread, std::max<Index>(work_per_item, 1));
  if (count < 2 * least_items) return 1;
  return static_cast<int>(std::min<Index>(count / least_items, num_threads()));
}

struct Range {
  Index begin;
  Index end;
  Index size() const { return end - begin; }
};

/// Part `part` of [0, count) cut into `parts`, at multiples of `granule`.
inline Range share_of(Index count, int part, int parts, Index granule = 1) {
  if (parts == 1) return {0, count};
  const Index granules = divide_up(count, granule);
  return {std::min(count, granules * part / parts * granule), std::min(count, granules * (part + 1) / parts * granule)};
}

/// Calls `body(part)` for each part, side by side.
template <class Body>
void parallel_parts(int parts, const Body& body) {
  const ThreadPool::Task task = [](const void* closure, int part) { (*static_cast<const Body*>(closure))(part); };
  context().pool.run(parts, task, &body);
}

/// Covers [0, count) with calls of `body(range)`, side by side.
template <class Body>
void parallel_for(Index count, Index work_per_item, const Body& body, Index granule = 1) {
  if (count == 0) return;
  const int parts = part_count(count, work_per_item);
  parallel_parts(parts, [&](int part) { body(share_of(count, part, parts, granule)); });
}

/// Calls `body(chunk)`, or `body(chunk, part)`, for each of `count` chunks. A part that has finished its share helps
/// with the others', so a result must not depend on which chunks a thread takes.
template <class Body>
void parallel_chunks(Index count, int parts, const Body& body) {
  struct alignas(64) Taken {
    Index chunks;
  };
  const SmallScratch<Taken, 16> counters(parts);
  Taken* const taken = counters.data();
  std::fill_n(taken, parts, Taken{0});
  parallel_parts(parts, [&](int part) {
    for (int turn = 0; turn < parts; ++turn) {
      const int owner = (part + turn) % parts;
      const Range share = share_of(count, owner, parts);
      const auto take = [&] { return share.begin + __atomic_fetch_add(&taken[owner].chunks, 1, __ATOMIC_RELAXED); };
      for (Index chunk = take(); chunk < share.end; chunk = take()) {
        if constexpr (std::invocable<Body, Index>) {
          body(chunk);
        } else {
          body(chunk, part);
        }
      }
    }
  });
}

}  // namespace sampan::detail::cpu
