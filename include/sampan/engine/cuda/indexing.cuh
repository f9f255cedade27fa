// Gathering, scattering and merging rows on a GPU.
#pragma once

#include <concepts>
#include <cstdint>
#include <sampan/engine/cuda/segmented_sum.cuh>
#include <sampan/engine/problems/indexing.hpp>

namespace sampan::detail {
namespace nvidia {

/// Reads a list of positions that nobody has checked.
struct CheckedPositions {
  const std::int64_t* positions;
  Index limit;
  Fault* fault;
  const char* operation;
  const char* what;  ///< a member, since a literal in device code would lie in the GPU's memory

  /// `no_row`, and a fault, if the position is outside [0, limit).
  SAMPAN_DEVICE Index operator[](Index at) const {
    const std::int64_t position = positions[at];
    if (position >= 0 && position < limit) return position;
    fault->raise(operation, what, position, at, limit);
    return no_row;
  }
};

inline CheckedPositions checked_positions(Cuda device, const Picks& picks) {
  return {picks.positions, picks.extent, device.memory().fault(), picks.operation, "index"};
}

/// The place in the source that element `at` of the picked array is paired with, or `no_row`.
SAMPAN_DEVICE inline Index source_place(const Picks& picks, const CheckedPositions& positions, Index at) {
  const Index row = at / picks.inner;
  const Index position = positions[picks.per_element ? at : row % picks.count];
  if (position == no_row) return no_row;
  return (row / picks.count * picks.extent + position) * picks.inner + at % picks.inner;
}

struct CheckPosition {
  CheckedPositions positions;

  SAMPAN_DEVICE void operator()(Index at) const { static_cast<void>(positions[at]); }
};

/// A thread for each pack of a row, or for each element if it has its own position.
template <class T>
struct GatherPack {
  Gather<T> gather;
  CheckedPositions positions;
  Index threads_per_row;

  SAMPAN_DEVICE void operator()(Index thread) const {
    const Picks& picks = gather.picks;
    const Index column = thread % threads_per_row * (picks.per_element ? 1 : Pack<T>::size);
    const int count = picks.per_element ? 1 : Pack<T>::count_from(column, picks.inner);
    const Index at = thread / threads_per_row * picks.inner + column;
    const Index place = source_place(picks, positions, at);
    (place != no_row ? Pack<T>::load(gather.source + place, count) : Pack<T>{}).store(gather.picked + at, count);
  }
};

template <class T>
struct TakeElement {
  TakeRows<T> take;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index from = take.positions[at / take.width];
    take.taken[at] = from >= 0 ? take.source[from * take.width + at % take.width] : take.filler;
  }
};

/// Keys each position by itself, or by its place in the whole source if every element has its own.
struct ScatterList {
  Picks picks;
  CheckedPositions positions;
  const std::int64_t* shared;

  SAMPAN_DEVICE Index key(Index at) const {
    return picks.per_element ? source_place(picks, positions, at) : positions[at];
  }
  SAMPAN_DEVICE Index place(Index at) const { return shared != nullptr ? shared[at] : at; }
};

template <class T>
struct ScatterOutput {
  static constexpr bool adds = true;

  const std::int64_t* keys;
  Index extent;
  Index width;
  T* source;  ///< [outer, extent, width]

  SAMPAN_DEVICE T* row(Index outer, Index first) const { return source + (outer * extent + keys[first]) * width; }
  SAMPAN_DEVICE void visit(Index /*entry*/, Index /*column*/, int /*count*/) const {}
};

/// `no_row` passes: a list that has been merged can be merged again.
struct MergeList {
  CheckedPositions rows;
  const std::int64_t* sources;

  SAMPAN_DEVICE Index key(Index at) const { return rows.positions[at] == no_row ? Index{no_row} : rows[at]; }
  SAMPAN_DEVICE Index place(Index at) const { return sources != nullptr ? sources[at] : at; }
};

template <class T>
struct MergeOutput {
  static constexpr bool adds = false;

  MergeRows<T> merge;
  Runs runs;

  /// Only bad ids make more runs than there are places, and their lookup has raised the fault.
  SAMPAN_DEVICE bool fits(Index first) const { return runs.started[first] <= merge.places(); }

  SAMPAN_DEVICE T* row(Index /*outer*/, Index first) const {
    return fits(first) ? merge.merged_values + (runs.started[first] - 1) * merge.width : nullptr;
  }
  /// Notes the row of a run that starts at this entry, and clears the place of this number if no run needs it.
  SAMPAN_DEVICE void visit(Index entry, Index column, int count) const {
    if (column == 0 && runs.starts_at(entry) && fits(entry)) {
      merge.merged_rows[runs.started[entry] - 1] = runs.entries.keys[entry];
    }
    if (entry < runs.started[runs.count - 1] || entry >= merge.places()) return;
    if (column == 0) merge.merged_rows[entry] = no_row;
    PackLane<Compute<T>>(0).store(merge.merged_values + entry * merge.width + column, count);
  }
};

}  // namespace nvidia

template <Element T>
void launch(Cuda device, const Gather<T>& gather) {
  const Picks& picks = gather.picks;
  const nvidia::CheckedPositions positions = nvidia::checked_positions(device, picks);
  const Index threads_per_row = picks.per_element ? picks.inner : divide_up(picks.inner, nvidia::Pack<T>::size);
  const Index threads = picks.outer * picks.count * threads_per_row;
  // As on the CPU, a bad position is an error even if the rows that it picks are empty.
  if (threads == 0 && !picks.per_element) nvidia::for_each_index(device, picks.count, nvidia::CheckPosition{positions});
  nvidia::for_each_index(device, threads, nvidia::GatherPack<T>{gather, positions, threads_per_row});
}

/// A template, so that only programs that use it compile its kernel.
template <std::same_as<CheckPicks> Check>
void launch(Cuda device, const Check& problem) {
  nvidia::for_each_index(device, problem.picks.count,
                         nvidia::CheckPosition{nvidia::checked_positions(device, problem.picks)});
}

template <Element T>
void launch(Cuda device, const TakeRows<T>& take) {
  nvidia::for_each_index(device, take.count * take.width, nvidia::TakeElement<T>{take});
}

template <Floating T>
void launch(Cuda device, const ScatterAdd<T>& scatter) {
  const Picks& picks = scatter.picks;
  const Index count = picks.per_element ? picks.outer * picks.count * picks.inner : picks.count;
  if (count == 0) return;
  const nvidia::ScratchPlaces scratch(device, count);
  const nvidia::Runs runs{scratch.entries(), count, nullptr};
  const nvidia::ScatterList list{picks, nvidia::checked_positions(device, picks), scatter.shared};
  if (picks.count == 1) {
    // With one pick along the axis, no two elements can meet.
    nvidia::for_each_index(device, count, nvidia::CopyEntry<nvidia::ScatterList>{list, runs.entries});
  } else {
    nvidia::group_by_key(device, list, runs);
  }
  // Keys that are places in the whole source make both arrays one list of single values.
  const Index outer = picks.per_element ? 1 : picks.outer;
  const Index width = picks.per_element ? 1 : picks.inner;
  nvidia::sum_runs<T, nvidia::ScatterOutput<T>>(
      device, {runs, outer, width, scatter.picked, {runs.entries.keys, picks.extent, width, scatter.source}});
}

template <Floating T>
void launch(Cuda device, const MergeRows<T>& merge) {
  if (merge.count == 0) return;
  nvidia::Gpu& gpu = device.memory();
  const nvidia::ScratchPlaces scratch(device, merge.count);
  const Scratch<Index> started(merge.count, gpu);
  const nvidia::Runs runs{scratch.entries(), merge.count, started.data()};
  const nvidia::CheckedPositions rows{merge.rows, no_row, gpu.fault(), "merging a sparse gradient", "row"};
  nvidia::group_by_key(device, nvidia::MergeList{rows, merge.sources}, runs);
  nvidia::sum_runs<T, nvidia::MergeOutput<T>>(device, {runs, 1, merge.width, merge.values, {merge, runs}});
}

}  // namespace sampan::detail
