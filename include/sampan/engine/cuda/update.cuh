// The optimizer's passes on a GPU. Each is one launch over the elements of all parameters, after a tiny one that works
// out each parameter's constants; a reading pass then adds up its partial sums, in the same order in every run.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/lane.hpp>
#include <sampan/engine/problems/update.hpp>
#include <span>
#include <vector>

namespace sampan::detail {
namespace nvidia {

/// A parameter, and the threads of a launch that belong to it.
struct PlacedTarget {
  UpdateTarget target;
  Index first;
  Index threads;
  bool only_present_rows;  ///< the threads stand for the elements of the sparse gradient, not of the parameter
};

/// The element of one thread.
template <class T>
struct Located {
  Index at = -1;  ///< negative if the thread has none
  bool present = false;
  T gradient = 0;
};

template <class T>
SAMPAN_DEVICE Located<T> locate(const PlacedTarget& placed, Index thread) {
  const UpdateTarget& target = placed.target;
  const auto* const gradient = static_cast<const T*>(target.gradient);
  const Index own = thread - placed.first;
  if (own >= placed.threads) return {};
  if (target.row_width == 0) return {own, true, gradient[own]};

  const Index row = own / target.row_width;
  const Index column = own - row * target.row_width;
  if (placed.only_present_rows) {
    const Index named = target.rows[row];
    if (named < 0 || named >= target.size / target.row_width) return {};
    return {named * target.row_width + column, true, gradient[own]};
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
  if (low == target.row_count || target.rows[low] != row) return {own};
  return {own, true, gradient[low * target.row_width + column]};
}

struct PlacedTargets {
  StepTables tables;
  const PlacedTarget* targets;

  /// The last target that starts at or before this thread.
  SAMPAN_DEVICE Index owner_of(Index thread) const {
    Index owner = 0;
    for (Index beyond = tables.target_count; beyond - owner > 1;) {
      const Index middle = (owner + beyond) / 2;
      (targets[middle].first <= thread ? owner : beyond) = middle;
    }
    return owner;
  }
};

/// Has a thread for each element of a gradient. Those that write at all write the same value.
template <class T>
struct FindNonFinite : PlacedTargets {
  SAMPAN_DEVICE void operator()(Index thread) const {
    const Index owner = owner_of(thread);
    const T gradient = locate<T>(targets[owner], thread).gradient;
    // Most are too small for the factor to matter, which takes a division in double.
    if (is_finite(gradient) && gradient * gradient < T(0x1p62)) return;
    if (is_finite(gradient * tables.check_factor<T>())) return;
    tables.sums_of(0, owner)[is_finite(gradient) ? 1 : 0] = tables.totals_of(0)[0] = highest<double>;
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
  SAMPAN_DEVICE static StateLanes<Lane<T>> state_at(const UpdateTarget& target, Index at) {
    const bool has_state = Program::states > 0 && target.state != nullptr;
    return {has_state ? static_cast<T*>(target.state) + at : nullptr, target.state_stride};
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
    } else {
      this->prepared[i] = program.prepare(this->tables, this->targets[i].target, i, writes && !skips);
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

/// Has one thread more than the targets need, which finishes the step.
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
    const Located<T> element = locate<T>(this->targets[owner], thread);
    if (element.at < 0) return;

    const UpdateTarget& target = this->targets[owner].target;
    const typename Program::Prepared& own = this->prepared[owner];
    const StateLanes<Lane<T>> state = this->template state_at<T>(target, element.at);
    T& stored = static_cast<T*>(target.value)[element.at];
    Lane<T> value = stored;
    if (element.present || own.moves_absent_rows) {
      Program::template apply<true>(own, value, Lane<T>(element.gradient), state);
    } else if (Program::has_followers && own.follows) {
      Program::template apply<false>(own, value, Lane<T>(0), state);
    }
    stored = value.value;
  }
};

/// A base for reductions of a pass's sums.
template <class C>
struct SummingPass {
  struct Value {
    C sums[sums_per_pass];
  };

  SAMPAN_DEVICE static Value identity() { return {}; }
  SAMPAN_DEVICE static Value combine(Value a, const Value& b) {
    for (int i = 0; i < sums_per_pass; ++i) a.sums[i] += b.sums[i];
    return a;
  }
  SAMPAN_DEVICE static void put(double* row, const Value& value) {
    for (int i = 0; i < sums_per_pass; ++i) row[i] = value.sums[i];
  }
};

/// The threads of a reading pass are summed in tiles, none of which spans two targets.
inline constexpr Index measure_tile = 1024;

template <class T, class Program, int Pass>
struct MeasureTiles : SummingPass<double> {
  using Value = SummingPass<double>::Value;

  UpdatePlan<Program> plan;
  double* tile_sums;

  SAMPAN_DEVICE Value load(Index tile, Index at, Index /*inner*/) const {
    const Index owner = plan.owner_of(tile * measure_tile);
    const Located<T> element = locate<T>(plan.targets[owner], tile * measure_tile + at);
    if (element.at < 0 || !(element.present || plan.prepared[owner].moves_absent_rows)) return {};
    const UpdateTarget& target = plan.targets[owner].target;
    Lane<T> terms[sums_per_pass] = {0, 0, 0, 0};
    Program::template measure<Pass>(plan.prepared[owner], Lane<T>(static_cast<const T*>(target.value)[element.at]),
                                    Lane<T>(element.gradient), plan.template state_at<T>(target, element.at), terms);
    Value result{{terms[0].value, terms[1].value, terms[2].value, terms[3].value}};
    if constexpr (std::same_as<T, float>) {
      if (!needs_wider_terms(result.sums)) return result;
      result = {};
      add_wide_terms<Program, Pass>(plan.prepared[owner], target, element.at, element.gradient, result.sums);
    }
    return result;
  }
  SAMPAN_DEVICE void store(Index tile, const Value& value) const { this->put(tile_sums + tile * sums_per_pass, value); }
};

/// Adds up the rows of `from`: for each of `targets` those of its tiles, or without targets all of them.
template <class C>
struct SumRows : SummingPass<C> {
  using Value = typename SummingPass<C>::Value;

  const PlacedTarget* targets;
  const C* from;
  C* to;

  SAMPAN_DEVICE Value load(Index owner, Index row, Index /*inner*/) const {
    if (targets != nullptr) {
      if (row * measure_tile >= targets[owner].threads) return {};
      row += targets[owner].first / measure_tile;
    }
    const C* const sums = from + row * sums_per_pass;
    return {{sums[0], sums[1], sums[2], sums[3]}};
  }
  SAMPAN_DEVICE void store(Index result, const Value& value) const { this->put(to + result * sums_per_pass, value); }
};

/// Shares out the threads of a pass.
class Placement {
 public:
  /// Each target starts at a multiple of `granule` threads.
  template <class VisitsAbsentRows>
  Placement(Cuda device, std::span<const UpdateTarget> targets, Index granule,
            const VisitsAbsentRows& visits_absent_rows)
      : table_(std::ssize(targets), device.memory()) {
    std::vector<PlacedTarget> placed;
    placed.reserve(targets.size());
    for (const UpdateTarget& target : targets) {
      const bool only_present = target.row_width > 0 && !visits_absent_rows(target.settings);
      const Index own = only_present ? target.row_count * target.row_width : target.size;
      placed.push_back({target, threads_, own, only_present});
      threads_ += round_up(own, granule);
      most_threads_ = std::max(most_threads_, own);
    }
    device.memory().upload(table_.data(), placed.data(), placed.size() * sizeof(PlacedTarget));
  }

  const PlacedTarget* table() const { return table_.data(); }
  Index threads() const { return threads_; }
  /// Of any one target.
  Index most_threads() const { return most_threads_; }

 private:
  Scratch<PlacedTarget> table_;
  Index threads_ = 0;
  Index most_threads_ = 0;
};

/// Also queues the launch that prepares the pass.
template <class Program>
class PreparedPass : public Placement {
 public:
  template <class Problem>
  PreparedPass(Cuda device, const Problem& problem, Index granule, bool writes)
      : Placement(device, problem.targets, granule,
                  [&](const ParameterSettings& settings) { return problem.program.visits_absent_rows(settings); }),
        prepared_(problem.tables.target_count, device.memory()),
        skipped_(1, device.memory()),
        plan_{{problem.tables, table()}, prepared_.data(), skipped_.data()} {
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
  const nvidia::Placement placement(device, check.targets, 32, [](const ParameterSettings&) { return false; });
  nvidia::for_each_index(device, placement.threads(), nvidia::FindNonFinite<T>{{check.tables, placement.table()}});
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
  using nvidia::measure_tile;
  const nvidia::PreparedPass<Program> pass(device, measure, measure_tile, false);
  const Index tiles = pass.threads() / measure_tile;
  const Index count = measure.tables.target_count;
  const Scratch<double> tile_sums(tiles * sums_per_pass, device.memory());
  double* const sums = measure.tables.sums_of(Pass, 0);
  nvidia::reduce_values(device, tiles, measure_tile, 1,
                        nvidia::MeasureTiles<T, Program, Pass>{{}, pass.plan(), tile_sums.data()});
  nvidia::reduce_values(device, count, divide_up(pass.most_threads(), measure_tile), 1,
                        nvidia::SumRows<double>{{}, pass.plan().targets, tile_sums.data(), sums});
  nvidia::reduce_values(device, 1, count, 1,
                        nvidia::SumRows<double>{{}, nullptr, sums, measure.tables.totals_of(Pass)});
}

template <class T, class Program>
void launch(Cuda device, const Update<T, Program>& update) {
  nvidia::Gpu& gpu = device.memory();
  // One turn for both launches, so that another thread's fault cannot come between them.
  const nvidia::Gpu::Turn turn(gpu);
  // A warp stays within one parameter, on aligned addresses.
  const nvidia::PreparedPass<Program> pass(device, update, 32, true);
  nvidia::for_each_index(device, pass.threads() + 1,
                         nvidia::ApplyUpdate<T, Program>{pass.plan(), update.scaling, update.reporting, gpu.fault(),
                                                         nvidia::explain_refusal, pass.threads()});
}

}  // namespace sampan::detail
