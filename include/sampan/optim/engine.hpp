// An optimizer without its static type: it runs the passes of a step over all shelves.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <sampan/optim/exchange.hpp>
#include <sampan/optim/parameter_set.hpp>
#include <sampan/optim/schedule_feed.hpp>
#include <span>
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
  void update(const void* program) {
    if (exchange == nullptr) return update_here(program);
    refuse_captured_exchange();
    exchange->update(program, contribution(group_size > 0 ? Array{} : first_loss_weight()));
  }

  /// For an exchange, before a step's only backward pass.
  void announce_backward(const Array& loss_weight) const {
    refuse_captured_exchange();
    exchange->begin_backward(contribution(loss_weight));
  }

  /// An update without the exchange.
  SAMPAN_NOINLINE void update_here(const void* program) {
    choose_targets();
    const std::vector<Array> sums = zero_sums();
    for (int pass = layout.passes - 1; pass >= 0; --pass) measure(program, pass, sums);
    apply(program, sums);
  }

  // The parts of an update, for those who must share the sums between them.

  void choose_targets() {
    for (Shelf& shelf : parameters.shelves()) gather_targets(shelf);
  }

  /// StepTables::sums for each shelf; none without a reading pass.
  std::vector<Array> zero_sums() const {
    std::vector<Array> sums;
    for (const Shelf& shelf : parameters.shelves()) {
      if (layout.passes == 0) break;
      const auto rows = static_cast<Index>(shelf.targets.size()) + 1;
      sums.push_back(Array::zeros(shelf.memory(), DType::f64, {layout.passes, rows, sums_per_pass}));
    }
    return sums;
  }

  void measure(const void* program, int pass, const std::vector<Array>& sums) {
    const std::vector<Shelf>& shelves = parameters.shelves();
    for (std::size_t i = 0; i < shelves.size(); ++i) {
      shelves[i].kernels.measure(shelves[i], program, tables_of(i, sums), pass);
    }
    if (shelves.size() > 1 || add_other_stages) share_totals(pass, sums);
  }

  void apply(const void* program, const std::vector<Array>& sums) {
    const std::vector<Shelf>& shelves = parameters.shelves();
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

  StepTables tables_of(std::size_t position, const std::vector<Array>& sums) const {
    const Shelf& shelf = parameters.shelves()[position];
    return {shelf.control.data<StepControl>(),
            shelf.lr_factors.data<double>(),
            shelf.lr_factors.size(),
            sums.empty() ? nullptr : sums[position].data<double>(),
            layout.passes,
            static_cast<Index>(shelf.targets.size())};
  }

  /// `loss_weight` is as in Leaf; absent, it stands for 1. It waits for a GPU.
  SAMPAN_NOINLINE Contribution contribution(const Array& loss_weight) const {
    if (group_size > 0) {
      const double weight = parameters.read_control().weight;
      return {weight, 1, weight};
    }
    const double weight = loss_weight_on_host(loss_weight);
    return {weight, weight, batch_samples >= 0 ? static_cast<double>(batch_samples) : weight};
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
    const Array weight = first_loss_weight();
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
  std::array<double, 2> privacy{};  ///< Dpsgd's max_norm and noise_multiplier, for a job to compare
  double lr = 0;
  bool scales = false;
  std::int64_t group_size = 0;  ///< zero unless gradients are merged
  std::int64_t merged_calls = 0;
  std::int64_t group_changes = 0;
  bool averaged = false;
  std::shared_ptr<Exchange> exchange;  ///< set by a job
  /// Set by a pipeline whose other stages have their own optimizers: it adds theirs to the totals of a reading pass.
  std::function<void(std::span<double>)> add_other_stages;
  Index batch_samples = -1;  ///< while a step is made of a batch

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

  static void refuse_captured_exchange() {
    if (thread_context().replayables != nullptr) fail<ValueError>("a step of a job cannot be captured");
  }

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

  Array first_loss_weight() const {
    for (const Leaf* leaf : parameters.leaves()) {
      if (leaf->loss_weight.defined()) return leaf->loss_weight;
    }
    return {};
  }

  /// Through the host, so a model on several devices waits for them here.
  void share_totals(int pass, const std::vector<Array>& sums) const {
    std::array<double, sums_per_pass> totals{};
    for (std::size_t i = 0; i < sums.size(); ++i) {
      std::array<double, sums_per_pass> own{};
      sums[i].memory().download(own.data(), tables_of(i, sums).totals_of(pass), sizeof own);
      for (std::size_t sum = 0; sum < own.size(); ++sum) totals[sum] += own[sum];
    }
    if (add_other_stages) add_other_stages(totals);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i].memory().upload(tables_of(i, sums).totals_of(pass), totals.data(), sizeof totals);
    }
  }

  bool group_is_captured_ = false;
};

}  // namespace sampan::detail
