// The optimizer's passes on a GPU. Each is one launch over all parameters, 16 bytes to a thread, after a tiny one that
// works out each parameter's constants; a pass that takes sums then adds up those of its tiles, in a fixed order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <sampan/engine/cuda/pack_lane.cuh>
#include <sampan/engine/cuda/team.cuh>
#include <sampan/engine/problems/update.hpp>
#include <span>
#include <vector>

namespace sampan::detail {
namespace nvidia {

/// A parameter, and the packs of a launch that belong to it. With a sparse gradient, each row starts a pack.
struct PlacedTarget {
  UpdateTarget target;
  Index first;
  Index packs;
  bool only_present_rows;  ///< the packs stand for the elements of the sparse gradient, not of the parameter
};

/// The elements of one pack.
template <class T>
struct Located {
  Index at = 0;
  int count = 0;
  const T* present = nullptr;  ///< their gradient, unless the row is absent

  SAMPAN_DEVICE PackLane<T> gradient() const { return present != nullptr ? PackLane<T>::load(present, count) : 0; }
};

template <class T>
SAMPAN_DEVICE Located<T> locate(const PlacedTarget& placed, Index pack) {
  const UpdateTarget& target = placed.target;
  const auto* const gradient = static_cast<const T*>(target.gradient);
  const Index own = pack - placed.first;
  if (own >= placed.packs) return {};
  if (target.row_width == 0) {
    const Index at = own * Pack<T>::size;
    return {at, Pack<T>::count_from(at, target.size), gradient + at};
  }

  const Index packs_per_row = divide_up(target.row_width, Pack<T>::size);
  const Index row = own / packs_per_row;
  const Index column = (own - row * packs_per_row) * Pack<T>::size;
  const int count = Pack<T>::count_from(column, target.row_width);
  if (placed.only_present_rows) {
    const Index named = target.rows[row];
    if (named < 0 || named >= target.size / target.row_width) return {};
    return {named * target.row_width + column, count, gradient + row * target.row_width + column};
  }
  Index low = 0;
  for (Index high = target.row_count; low < high;) {
    const Index middle = (low + high) / 2;
    if (target.rows[middle] < row) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const bool is_present = low != target.row_count && target.rows[low] == row;
  return {row * target.row_width + column, count, is_present ? gradient + low * target.row_width + column : nullptr};
}

/// A reading pass gives a team to each tile of so many packs. No tile spans two targets.
inline constexpr Index tile_packs = 8 * block_threads;

/// Calls `visit(Located<T>)` for this thread's share of a tile of `size` packs.
template <class T, class Visit>
SAMPAN_DEVICE void visit_tile(const Team& team, const PlacedTarget& placed, Index tile, const Visit& visit,
                              Index size = tile_packs) {
  const Index beyond = placed.first + placed.packs;
  const Index end = (tile + 1) * size < beyond ? (tile + 1) * size : beyond;
  SAMPAN_DEVICE_NO_UNROLL
  for (Index pack = tile * size + team.rank(); pack < end; pack += team.size()) visit(locate<T>(placed, pack));
}

struct PlacedTargets {
  StepTables tables;
  const PlacedTarget* targets;

  /// The last target that starts at or before this pack.
  SAMPAN_DEVICE Index owner_of(Index pack) const {
    Index owner = 0;
    for (Index beyond = tables.target_count; beyond - owner > 1;) {
      const Index middle = (owner + beyond) / 2;
      (targets[middle].first <= pack ? owner : beyond) = middle;
    }
    return owner;
  }
};

/// Has a team for each tile of a gradient. Those that write at all write the same value.
template <class T>
struct FindNonFinite : PlacedTargets {
  struct Findings {
    T largest;  ///< of the finite magnitudes
    bool all_finite;
  };

  Index tile_size;

  SAMPAN_DEVICE static Findings joined(const Findings& a, const Findings& b) {
    return {a.largest < b.largest ? b.largest : a.largest, a.all_finite && b.all_finite};
  }

  SAMPAN_DEVICE void operator()(const Team& team, Index tile) const {
    const Index owner = owner_of(tile * tile_size);
    Findings own{0, true};
    const auto look = [&](const Located<T>& pack) {
      const PackLane<T> magnitudes = abs(pack.gradient());
      SAMPAN_DEVICE_UNROLL
      for (const Lane<T> one : magnitudes.values) {
        own = joined(own, is_finite(one.value) ? Findings{one.value, true} : Findings{0, false});
      }
    };
    visit_tile<T>(team, targets[owner], tile, look, tile_size);
    const Findings all = team.reduce(own, [](const Findings& a, const Findings& b) { return joined(a, b); });
    if (!team.leads()) return;
    double* const sums = tables.sums_of(0, owner);
    if (!all.all_finite) sums[0] = tables.totals_of(0)[0] = highest<double>;
    if (!is_finite(all.largest * tables.check_factor<T>())) sums[1] = tables.totals_of(0)[0] = highest<double>;
  }
};

/// Has one thread. The first value, which is usually the only one, needs no upload.
template <class T>
struct MarkValues {
  AnyReal first;
  const AnyReal* others;
  Index other_count;
  AnyReal weight;
  T* mark;

  SAMPAN_DEVICE void operator()(Index /*thread*/) const {
    mark_non_finite(first, weight, mark);
    for (Index i = 0; i < other_count; ++i) mark_non_finite(others[i], weight, mark);
  }
};

template <class Program>
struct UpdatePlan : PlacedTargets {
  typename Program::Prepared* prepared;
  int* skipped;  ///< decided before the write pass, which changes what the decision rests on

  template <class T>
  SAMPAN_DEVICE static StateLanes<PackLane<T>, false> state_at(const UpdateTarget& target, const Located<T>& pack) {
    const bool has_state = Program::states > 0 && target.state != nullptr;
    return {has_state ? static_cast<T*>(target.state) + pack.at : nullptr, target.state_stride, pack.count};
  }
};

/// Has a thread for each target, and one more.
template <class Program>
struct PrepareUpdate : UpdatePlan<Program> {
  Program program;
  const Fault* fault;
  bool writes;

  SAMPAN_DEVICE void operator()(Index i) const {
    const bool skips = fault->raised != 0 || this->tables.skips();
    if (i == this->tables.target_count) {
      *this->skipped = skips ? 1 : 0;
    } else if constexpr (requires { program.prepare(this->tables, UpdateTarget{}, i, writes); }) {
      this->prepared[i] = program.prepare(this->tables, this->targets[i].target, i, writes && !skips);
    } else {
      program.prepare(this->prepared[i], this->tables, this->targets[i].target, i, writes && !skips);
    }
  }
};

struct PlacedName {
  const PlacedTarget* targets;

  SAMPAN_HD const char* operator()(Index position) const { return targets[position].target.name; }
};

inline void explain_refusal(const Fault& fault) {
  Refusal{fault.value, fault.limit, fault.element, fault.what}.report(true);
}

/// Has a thread for each pack, and one more, which finishes the step.
template <class T, class Program>
struct ApplyUpdate : UpdatePlan<Program> {
  Scaling scaling;
  Reporting reporting;
  Fault* fault;
  void (*explain)(const Fault&);  ///< explain_refusal, whose address only the host can take
  Index last_thread;

  SAMPAN_DEVICE void finish() const {
    const StepTables& step = this->tables;
    if (fault->raised != 0) return step.forget_loss();
    if (reporting != Reporting::never && step.refuses()) {
      const Refusal refusal = step.refusal(PlacedName{this->targets});
      if (refusal.findings != 0 || reporting == Reporting::always) {
        fault->raise(nullptr, refusal.name, refusal.updates, refusal.findings, refusal.skipped, explain);
      }
    }
    step.finish(scaling);
  }

  SAMPAN_DEVICE void operator()(Index thread) const {
    if (thread == last_thread) return finish();
    if (*this->skipped != 0) return;
    const Index owner = this->owner_of(thread);
    const Located<T> pack = locate<T>(this->targets[owner], thread);
    if (pack.count == 0) return;

    const UpdateTarget& target = this->targets[owner].target;
    const typename Program::Prepared& own = this->prepared[owner];
    const auto state = this->state_at(target, pack);
    T* const stored = static_cast<T*>(target.value) + pack.at;
    auto value = PackLane<T>::load(stored, pack.count);
    if (pack.present != nullptr || own.moves_absent_rows) {
      Program::template apply<true>(own, value, pack.gradient(), state);
    } else if (Program::has_followers && own.follows) {
      Program::template apply<false>(own, value, PackLane<T>(0), state);
    }
    value.store(stored, pack.count);
  }
};

struct PassSums {
  double values[sums_per_pass];

  SAMPAN_DEVICE friend PassSums operator+(PassSums a, const PassSums& b) {
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < sums_per_pass; ++i) a.values[i] += b.values[i];
    return a;
  }

  /// Writes the sums of the whole team, all of which must call it.
  SAMPAN_DEVICE void store_total(const Team& team, double* row) const {
    const PassSums total = team.reduce(*this, [](const PassSums& a, const PassSums& b) { return a + b; });
    if (!team.leads()) return;
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < sums_per_pass; ++i) row[i] = total.values[i];
  }
};

template <class T, class Program, int Pass>
struct MeasureTile : UpdatePlan<Program> {
  double* tile_sums;

  SAMPAN_DEVICE void operator()(const Team& team, Index tile) const {
    const Index owner = this->owner_of(tile * tile_packs);
    const PlacedTarget& placed = this->targets[owner];
    const typename Program::Prepared& own = this->prepared[owner];
    const auto counts = [&](const Located<T>& pack) {
      return pack.count > 0 && (pack.present != nullptr || own.moves_absent_rows);
    };
    PassSums sums{};
    visit_tile<T>(team, placed, tile, [&](const Located<T>& pack) {
      if (!counts(pack)) return;
      const auto value = PackLane<T>::load(static_cast<const T*>(placed.target.value) + pack.at, pack.count);
      PackLane<T> terms[sums_per_pass] = {0, 0, 0, 0};
      Program::template measure<Pass>(own, value, pack.gradient(), this->state_at(placed.target, pack), terms);
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < sums_per_pass; ++i) sums.values[i] += terms[i].total(pack.count);
    });
    if constexpr (std::same_as<T, float>) {
      if (needs_wider_terms(sums.values)) {
        sums = {};
        visit_tile<T>(team, placed, tile, [&](const Located<T>& pack) {
          SAMPAN_DEVICE_NO_UNROLL
          for (int i = 0; i < pack.count && counts(pack); ++i) {
            const T gradient = pack.present != nullptr ? pack.present[i] : 0;
            add_wide_terms<Program, Pass>(own, placed.target, pack.at + i, gradient, sums.values);
          }
        });
      }
    }
    sums.store_total(team, tile_sums + tile * sums_per_pass);
  }
};

/// Has a team for each target, which adds up its tiles, and one more for all tiles.
struct SumTiles : PlacedTargets {
  const double* tile_sums;
  Index tiles;
  int pass;

  SAMPAN_DEVICE void operator()(const Team& team, Index owner) const {
    const bool takes_all = owner == tables.target_count;
    const Index first = takes_all ? 0 : targets[owner].first / tile_packs;
    const Index end = takes_all ? tiles : first + divide_up(targets[owner].packs, tile_packs);
    PassSums sums{};
    for (Index tile = first + team.rank(); tile < end; tile += team.size()) {
      const double* const row = tile_sums + tile * sums_per_pass;
      sums = sums + PassSums{{row[0], row[1], row[2], row[3]}};
    }
    sums.store_total(team, tables.sums_of(pass, owner));
  }
};

/// Numbers the packs of a pass.
template <class T>
class Placement {
 public:
  /// Each target starts at a multiple of `granule` packs.
  template <class VisitsAbsentRows>
  Placement(Cuda device, std::span<const UpdateTarget> targets, Index granule,
            const VisitsAbsentRows& visits_absent_rows) {
    std::vector<PlacedTarget> placed;
    placed.reserve(targets.size());
    for (const UpdateTarget& target : targets) {
      const bool only_present = target.row_width > 0 && !visits_absent_rows(target.settings);
      Index own = divide_up(target.size, Pack<T>::size);
      if (target.row_width > 0) {
        const Index rows = only_present ? target.row_count : target.size / target.row_width;
        own = rows * divide_up(target.row_width, Pack<T>::size);
      }
      placed.push_back({target, packs_, own, only_present});
      packs_ += round_up(own, granule);
      most_packs_ = std::max(most_packs_, own);
    }
    Gpu& gpu = device.memory();
    const Gpu::Turn turn(gpu);
    const std::size_t bytes = placed.size() * sizeof(PlacedTarget);
    if (gpu.capture() != nullptr && bytes > 0) {
      table_ = static_cast<const PlacedTarget*>(gpu.keep_in_graph(placed.data(), bytes));
    } else {
      gpu.upload(room_.emplace(std::ssize(placed), gpu).data(), placed.data(), bytes);
      table_ = room_->data();
    }
  }

  const PlacedTarget* table() const { return table_; }
  Index packs() const { return packs_; }
  Index tiles() const { return packs_ / tile_packs; }

  /// Queues `body(team, tile)`, if the granule was a tile.
  template <class Body>
  void for_each_tile(Cuda device, const Body& body) const {
    for_each_row(device, tiles(), std::min(most_packs_, tile_packs), body);
  }

 private:
  std::optional<Scratch<PlacedTarget>> room_;
  const PlacedTarget* table_ = nullptr;
  Index packs_ = 0;
  Index most_packs_ = 0;  ///< of any one target
};

/// Also queues the launch that prepares the pass.
template <class T, class Program>
class PreparedPass : public Placement<T> {
 public:
  template <class Problem>
  PreparedPass(Cuda device, const Problem& problem, Index granule, bool writes)
      : Placement<T>(device, problem.targets, granule,
                     [&](const ParameterSettings& settings) { return problem.program.visits_absent_rows(settings); }),
        prepared_(problem.tables.target_count, device.memory()),
        skipped_(1, device.memory()),
        plan_{{problem.tables, this->table()}, prepared_.data(), skipped_.data()} {
    for_each_index(device, problem.tables.target_count + 1,
                   PrepareUpdate<Program>{plan_, problem.program, device.memory().fault(), writes});
  }

  const UpdatePlan<Program>& plan() const { return plan_; }

 private:
  Scratch<typename Program::Prepared> prepared_;
  Scratch<int> skipped_;
  UpdatePlan<Program> plan_;
};

}  // namespace nvidia

template <class T>
void launch(Cuda device, const CheckGradients<T>& check) {
  // A thread's loads follow one another, so a small model is done sooner in small tiles.
  Index elements = 0;
  for (const UpdateTarget& target : check.targets) {
    elements += target.row_width > 0 ? target.row_count * target.row_width : target.size;
  }
  const Index tile = elements < Index{1} << 20 ? nvidia::block_threads : nvidia::tile_packs;
  const nvidia::Placement<T> placement(device, check.targets, tile, [](const ParameterSettings&) { return false; });
  nvidia::for_each_row(device, placement.packs() / tile, nvidia::tile_packs,
                       nvidia::FindNonFinite<T>{{check.tables, placement.table()}, tile});
}

template <class T>
void launch(Cuda device, const MarkNonFinite<T>& mark) {
  if (mark.values.empty()) return;
  const std::span<const AnyReal> others = mark.values.subspan(1);
  const Scratch<AnyReal> list(std::ssize(others), device.memory());
  device.memory().upload(list.data(), others.data(), others.size_bytes());
  nvidia::for_each_index(
      device, 1, nvidia::MarkValues<T>{mark.values.front(), list.data(), std::ssize(others), mark.weight, mark.mark});
}

template <class T, class Program, int Pass>
void launch(Cuda device, const Measure<T, Program, Pass>& measure) {
  const nvidia::PreparedPass<T, Program> pass(device, measure, nvidia::tile_packs, false);
  const Index tiles = pass.tiles();
  const Scratch<double> tile_sums(tiles * sums_per_pass, device.memory());
  pass.for_each_tile(device, nvidia::MeasureTile<T, Program, Pass>{pass.plan(), tile_sums.data()});
  nvidia::for_each_row(device, measure.tables.target_count + 1, tiles,
                       nvidia::SumTiles{{measure.tables, pass.table()}, tile_sums.data(), tiles, Pass});
}

template <class T, class Program>
void launch(Cuda device, const Update<T, Program>& update) {
  nvidia::Gpu& gpu = device.memory();
  // One turn for both launches, so that another thread's fault cannot come between them.
  const nvidia::Gpu::Turn turn(gpu);
  // A warp stays within one parameter, on aligned addresses.
  const nvidia::PreparedPass<T, Program> pass(device, update, nvidia::warp_threads, true);
  nvidia::for_each_index(device, pass.packs() + 1,
                         nvidia::ApplyUpdate<T, Program>{pass.plan(), update.scaling, update.reporting, gpu.fault(),
                                                         nvidia::explain_refusal, pass.packs()});
}

}  // namespace sampan::detail
