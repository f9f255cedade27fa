// Adds up the rows that have the same key. They are first brought together in runs, in the order in which they stand,
// because atomic additions would come in another order every time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/engine/cuda/pack_lane.cuh>
#include <sampan/engine/cuda/sort.cuh>
#include <sampan/engine/cuda/team.cuh>
#include <sampan/engine/long_sum.hpp>
#include <sampan/engine/problems/indexing.hpp>

namespace sampan::detail::nvidia {

/// Entries in which equal keys stand together, in runs. Those with the key `no_row` belong to none.
struct Runs {
  KeyedPlaces entries;
  Index count;
  Index* started;  ///< optional: how many runs start at or before each entry

  SAMPAN_DEVICE bool has(Index at, Index key) const { return at >= 0 && at < count && entries.keys[at] == key; }
  SAMPAN_DEVICE bool starts_at(Index at) const { return entries.keys[at] != no_row && !has(at - 1, entries.keys[at]); }

  /// Bisects for the entry after `before`, and up to `after`, at which a run of `key` starts or ends.
  SAMPAN_DEVICE Index edge_between(Index before, Index after, Index key) const {
    const bool ends = has(before, key);
    while (after - before > 1) {
      const Index middle = (before + after) / 2;
      (has(middle, key) == ends ? before : after) = middle;
    }
    return after;
  }
};

// A `List` has the SAMPAN_DEVICE functions `key(at)`, which is not negative, and `place(at)`.

template <class List>
struct CopyEntry {
  List list;
  KeyedPlaces entries;

  SAMPAN_DEVICE void operator()(Index at) const { entries.set(at, {list.key(at), list.place(at)}); }
};

struct MarkRunStart {
  Runs runs;

  SAMPAN_DEVICE void operator()(Index at) const { runs.started[at] = runs.starts_at(at) ? 1 : 0; }
};

/// A warp finds where one entry goes, by counting those that come before it.
struct RankEntry {
  KeyedPlaces unsorted;
  Runs runs;

  SAMPAN_DEVICE void operator()(const Team& team, Index entry) const {
    const Index key = unsorted.keys[entry];
    const auto count = static_cast<int>(runs.count);
    int before = 0;
    int at = team.rank();
    for (; at < entry; at += warp_threads) before += unsorted.keys[at] <= key ? 1 : 0;
    for (; at < count; at += warp_threads) before += unsorted.keys[at] < key ? 1 : 0;
    before = team.reduce(before, [](int a, int b) { return a + b; });
    if (team.leads()) runs.entries.set(before, {key, unsorted.places[entry]});
  }
};

/// One team fills in `started`. A thread has consecutive entries.
struct CountRuns {
  Runs runs;

  SAMPAN_DEVICE void operator()(const Team& team, Index /*row*/) const {
    const Index share = divide_up(runs.count, team.size());
    const Index first = team.rank() * share;
    const Index end = first + share < runs.count ? first + share : runs.count;
    int own = 0;
    for (Index at = first; at < end; ++at) own += runs.starts_at(at) ? 1 : 0;
    Index started = team.sum_before(own);
    for (Index at = first; at < end; ++at) runs.started[at] = started += runs.starts_at(at) ? 1 : 0;
  }
};

/// Up to here, comparing all pairs of keys is quicker than the many launches of a sort.
inline constexpr Index most_ranked_entries = 4096;

/// Fills `runs` with the entries of `list`, by ascending key.
template <class List>
void group_by_key(Cuda device, const List& list, const Runs& runs) {
  if (runs.count <= most_ranked_entries) {
    const ScratchPlaces unsorted(device, runs.count);
    for_each_index(device, runs.count, CopyEntry<List>{list, unsorted.entries()});
    for_each_row(device, runs.count, warp_threads, RankEntry{unsorted.entries(), runs});
    if (runs.started != nullptr) for_each_row(device, 1, runs.count, CountRuns{runs});
    return;
  }
  for_each_index(device, runs.count, CopyEntry<List>{list, runs.entries});
  sort_places(device, runs.entries, runs.count);
  if (runs.started == nullptr) return;
  for_each_index(device, runs.count, MarkRunStart{runs});
  with_thrust(device, [started = runs.started, count = runs.count](const auto& policy) {
    thrust::inclusive_scan(policy, started, started + count, started);
  });
}

/// One thread adds up a run of so many rows, in their order. A longer one is shared among a warp's worth.
inline constexpr Index longest_short_run = 64;

/// The first blocks take the long runs, a strip of packs each, and the others have a thread for each entry and pack.
/// `Output` has these SAMPAN_DEVICE functions:
///   T* row(Index outer, Index first);                   for the sums of the run that starts there, or null
///   void visit(Index entry, Index column, int count);   called once for each entry and pack
/// and says with `adds` whether the sums start from what is there.
template <class T, class Output>
struct SumRuns {
  using L = PackLane<Compute<T>>;
  using Memory = StripMemory<L>;

  Runs runs;
  Index outer;
  Index width;
  const T* values;  ///< [outer, runs.count, width]; a run has the rows that its places name
  Output output;

  /// One pack of the rows of the entries [first, end).
  struct Piece {
    Index outer;
    Index column;
    int count;
    Index first;
    Index end;
  };

  /// At least one, so that `output` visits the entries of empty rows.
  SAMPAN_HD Index packs() const { return width > 0 ? divide_up(width, L::width) : 1; }
  /// Every long run holds one of these entries, which are `longest_short_run` apart.
  SAMPAN_HD Index probes() const {
    return runs.count > longest_short_run ? divide_up(runs.count, longest_short_run) : 0;
  }
  SAMPAN_HD Index long_blocks() const { return divide_up(outer * probes() * packs(), block_warps); }
  Index blocks() const { return long_blocks() + divide_up(outer * runs.count * packs(), block_threads); }

  /// Of [outer, entries, packs()], and as yet without rows.
  SAMPAN_DEVICE Piece piece_at(Index item, Index entries) const {
    const Index column = item % packs() * L::width;
    const Index entry = item / packs() % entries;
    return {item / packs() / entries, column, Pack<T, L::width>::count_from(column, width), entry, entry};
  }

  /// Has rows if the item's probe is the first in a long run.
  SAMPAN_DEVICE Piece long_piece(Index item) const {
    Piece piece = piece_at(item, probes());
    if (piece.outer >= outer) return piece;
    const Index probe = piece.first * longest_short_run;
    const Index key = runs.entries.keys[probe];
    if (key == no_row || runs.has(probe - longest_short_run, key)) return piece;
    const Index first = runs.edge_between(probe - longest_short_run, probe, key);
    if (!runs.has(first + longest_short_run, key)) return piece;
    piece.first = first;
    piece.end = runs.edge_between(probe, runs.count, key);
    return piece;
  }

  /// The share of one of `threads`.
  SAMPAN_DEVICE L part_of(const Piece& piece, int rank, int threads) const {
    LongSum<L> sum;
    if (Output::adds && rank == 0 && piece.first != piece.end) {
      sum.part = L::load(output.row(piece.outer, piece.first) + piece.column, piece.count);
    }
    Index terms = 0;
    for (Index at = piece.first + rank; at < piece.end; at += threads) {
      const Index row = piece.outer * runs.count + runs.entries.places[at];
      sum.add(L::load(values + row * width + piece.column, piece.count), terms++);
    }
    return sum.value();
  }

  SAMPAN_DEVICE void store(const Piece& piece, const L& total) const {
    if (piece.first == piece.end) return;
    T* const row = output.row(piece.outer, piece.first);
    if (row != nullptr) total.store(row + piece.column, piece.count);
  }

  SAMPAN_DEVICE void sum_long_runs(Index first_item, int thread, Memory& memory) const {
    const L part = part_of(long_piece(first_item + Memory::column_of(thread)), Memory::rank_of(thread), warp_threads);
    const Team team(thread, warp_threads, memory.teams);
    const L total = team.reduce(memory.to_warps(thread, part), [](const L& a, const L& b) { return a + b; });
    if (team.leads()) store(long_piece(first_item + thread / warp_threads), total);
  }

  SAMPAN_DEVICE void sum_short_run(Index item) const {
    Piece piece = piece_at(item, runs.count);
    if (piece.outer >= outer) return;
    output.visit(piece.first, piece.column, piece.count);
    const Index key = runs.entries.keys[piece.first];
    if (!runs.starts_at(piece.first) || runs.has(piece.first + longest_short_run, key)) return;
    piece.end = runs.edge_between(piece.first, piece.first + longest_short_run, key);
    store(piece, part_of(piece, 0, 1));
  }

  SAMPAN_DEVICE void operator()(Index block, Index /*blocks*/, int thread, Memory& memory) const {
    if (block < long_blocks()) return sum_long_runs(block * block_warps, thread, memory);
    sum_short_run((block - long_blocks()) * block_threads + thread);
  }
};

template <class T, class Output>
void sum_runs(Cuda device, const SumRuns<T, Output>& sums) {
  for_each_block<typename SumRuns<T, Output>::Memory>(device, sums.blocks(), sums);
}

}  // namespace sampan::detail::nvidia
