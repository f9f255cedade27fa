// An optimizer without its static type: it runs the passes of a step over all shelves.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <sampan/optim/parameter_set.hpp>
#include <sampan/optim/schedule_feed.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

class OptimizerEngine : public std::enable_shared_from_this<OptimizerEngine> {
 public:
  /// Throws unless a step can be made now.
  void begin_step() {
    refuse_averaged("make a step");
    feed.top_up(parameters);
    feed.require_factor();
  }

  void refuse_averaged(const char* action) const {
    if (averaged) fail<ValueError>("optimizer: cannot ", action, " while the model holds the weights of averaged()");
  }

  /// Updates the parameters that have gradients, and consumes those.
  SAMPAN_NOINLINE void update(const void* program) {
    std::vector<Shelf>& shelves = parameters.shelves();
    std::vector<Array> sums;
    for (Shelf& shelf : shelves) {
      gather_targets(shelf);
      if (layout.passes == 0) continue;
      const auto rows = static_cast<Index>(shelf.targets.size()) + 1;
      sums.push_back(Array::zeros(shelf.memory(), DType::f64, {layout.passes, rows, sums_per_pass}));
    }
    for (int pass = layout.passes - 1; pass >= 0; --pass) {
      for (std::size_t i = 0; i < shelves.size(); ++i) {
        shelves[i].kernels.measure(shelves[i], program, tables_of(i, sums), pass);
      }
      if (shelves.size() > 1) share_totals(pass, sums);
    }
    for (std::size_t i = 0; i < shelves.size(); ++i) {
      shelves[i].kernels.update(shelves[i], program, tables_of(i, sums), scaling);
    }
    parameters.for_each([](const Tracked& tracked) {
      if (tracked.leaf() != nullptr && tracked.is_due()) tracked.value.mark_changed();
    });
    parameters.clear_gradients();
    feed.count_attempt();
    note_for_replay(true);
  }

  /// Takes the gradients into the open group, and updates if that fills it.
  void merge(const void* program) {
    const bool capturing = thread_context().replayables != nullptr;
    if (merged_calls == 0) {
      group_is_captured_ = capturing;
      for (const Shelf& shelf : parameters.shelves()) {
        shelf.memory().zero(shelf.control_field(offsetof(StepControl, weight)).address(), sizeof(double));
      }
    } else if (capturing && !group_is_captured_) {
      report_split_group();
    }
    Array weight;
    for (const Leaf* leaf : parameters.leaves()) {
      if (!weight.defined()) weight = leaf->loss_weight;
    }
    for (Shelf& shelf : parameters.shelves()) shelf.kernels.merge(shelf, weight);
    parameters.clear_gradients();
    note_for_replay(false);
    if (++merged_calls >= group_size) close_group(program);
  }

  void close_group(const void* program) {
    for (Shelf& shelf : parameters.shelves()) {
      for (Tracked& tracked : shelf.tracked) {
        if (tracked.leaf() == nullptr) continue;
        tracked.leaf()->gradient = std::exchange(tracked.merged, {});
        tracked.leaf()->row_gradients = std::exchange(tracked.merged_rows, {});
        tracked.leaf()->settle_rows = shelf.kernels.settle_rows;  // the rows may have come from a checkpoint
      }
    }
    merged_calls = 0;
    update(program);
  }

  /// The loss scale, as a double in `memory`.
  Array loss_scale_in(Memory& memory) const {
    const Shelf* nearest = &parameters.shelves().front();
    for (const Shelf& shelf : parameters.shelves()) {
      if (&shelf.memory() == &memory) nearest = &shelf;
    }
    return nearest->control_field(offsetof(StepControl, loss_scale)).copied_to(memory);
  }

  ParameterSet parameters;
  StateLayout layout{};
  ScheduleFeed feed;
  Scaling scaling;
  double lr = 0;
  bool scales = false;
  std::int64_t group_size = 0;  ///< zero unless gradients are merged
  std::int64_t merged_calls = 0;
  std::int64_t group_changes = 0;
  bool averaged = false;

 private:
  /// Also keeps alive all the memory that the captured step uses.
  struct ReplayedStep final : Replayable {
    void check() const override {
      engine->refuse_averaged("make a step");
      if (engine->merged_calls != 0) report_split_group();
      if (engine->group_changes != group_changes) {
        fail<ValueError>("set_group was called after the step was captured; call its reset()");
      }
      engine->feed.require_factor();
    }
    void replay() const override {
      if (!updates) return;
      engine->feed.count_attempt();
      engine->feed.top_up(engine->parameters);
    }

    std::shared_ptr<OptimizerEngine> engine;
    std::int64_t group_changes = 0;
    bool updates = false;
  };

  [[noreturn]] static void report_split_group() {
    fail<ValueError>("a captured step must hold all the calls of a GradientMerge group, and start with none open");
  }

  void note_for_replay(bool updates) {
    if (thread_context().replayables == nullptr) return;
    const auto step = std::make_shared<ReplayedStep>();
    step->engine = shared_from_this();
    step->group_changes = group_changes;
    step->updates = updates;
    thread_context().replayables->push_back(step);
  }

  void gather_targets(Shelf& shelf) const {
    shelf.targets.clear();
    for (Tracked& tracked : shelf.tracked) {
      if (!tracked.is_due()) continue;
      if (!tracked.scalars.defined()) tracked.restart(layout);
      if (tracked.leaf() != nullptr) tracked.leaf()->settle_gradient(false);
      shelf.targets.push_back(tracked.target());
    }
  }

  StepTables tables_of(std::size_t position, const std::vector<Array>& sums) const {
    const Shelf& shelf = parameters.shelves()[position];
    return {shelf.control.data<StepControl>(),
            shelf.lr_factors.data<double>(),
            shelf.lr_factors.size(),
            sums.empty() ? nullptr : sums[position].data<double>(),
            layout.passes,
            static_cast<Index>(shelf.targets.size())};
  }

  /// Through the host, so a model on several devices waits for them here.
  void share_totals(int pass, const std::vector<Array>& sums) const {
    std::array<double, sums_per_pass> totals{};
    for (std::size_t i = 0; i < sums.size(); ++i) {
      std::array<double, sums_per_pass> own{};
      sums[i].memory().download(own.data(), tables_of(i, sums).totals_of(pass), sizeof own);
      for (std::size_t sum = 0; sum < own.size(); ++sum) totals[sum] += own[sum];
    }
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i].memory().upload(tables_of(i, sums).totals_of(pass), totals.data(), sizeof totals);
    }
  }

  bool group_is_captured_ = false;
};

}  // namespace sampan::detail
