// The bodies of optim/engine.hpp.
#pragma once

#include <algorithm>
#include <sampan/optim/engine.hpp>
#include <sampan/tensor/loss_terms.hpp>
#include <unordered_set>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE std::shared_ptr<OptimizerEngine> OptimizerEngine::make() {
  return std::make_shared<OptimizerEngine>();
}

SAMPAN_BODY void OptimizerEngine::require_parameters() const {
  if (!parameters.leaves().empty()) return;
  fail<ValueError>("optimizer: the module has no parameters; list its layers in SAMPAN_MEMBERS");
}

SAMPAN_BODY void OptimizerEngine::check_owned(const Leaf& leaf) const {
  if (!leaf.is_parameter || leaf.optimizers != 0 || allows_unowned) return;
  fail<AutogradError>("optimizer: the loss depends on a parameter of ", leaf.value.dims(),
                      " that belongs to no optimizer, and would never be trained. List it in SAMPAN_MEMBERS, and make "
                      "the optimizer after the model is assigned and tied; or freeze it; or call "
                      "allow_unowned_parameters()");
}

SAMPAN_BODY bool OptimizerEngine::trains(const Leaf& leaf) const {
  check_owned(leaf);
  return parameters.holds(leaf);
}

SAMPAN_BODY void OptimizerEngine::report_unreached() {
  fail<AutogradError>("optimizer: the loss depends on none of its parameters that is not frozen");
}

SAMPAN_BODY void OptimizerEngine::backward(const Value& loss, Array root_gradient, const Array& loss_weight,
                                           BackwardOptions options, bool may_overlap) const {
  BackwardPass pass(loss);
  if (!pass.want([&](const Leaf& leaf) { return trains(leaf); })) report_unreached();
  Exchange* const observer = may_overlap ? exchange.get() : nullptr;
  if (observer != nullptr) announce_backward(loss_weight);
  const LossWeightScope weighted(loss_weight);
  pass.run(std::move(root_gradient), options, observer);
}

SAMPAN_BODY void OptimizerEngine::note_loss_weight(const Array& weight) const {
  for (Leaf* leaf : parameters.leaves()) {
    if (leaf->has_gradient() && !leaf->loss_weight.defined()) leaf->loss_weight = weight;
  }
}

SAMPAN_BODY void OptimizerEngine::note_loss(const Array& loss) const {
  for (Leaf* leaf : parameters.leaves()) {
    if (leaf->has_gradient()) leaf->note_loss(loss);
  }
}

SAMPAN_BODY void OptimizerEngine::step(const void* program) {
  for (const std::weak_ptr<Leaf>& reached : unowned_parameters()) {
    const std::shared_ptr<Leaf> leaf = reached.lock();
    if (leaf != nullptr && leaf->has_gradient()) check_owned(*leaf);
  }
  const std::uint64_t calls = backward_calls().load();
  if (calls == seen_backward_calls_ && !parameters.has_gradients()) {
    fail<AutogradError>("step: there are no gradients; call loss.backward() first, or use minimize(loss)");
  }
  if (scales && std::ranges::any_of(parameters.leaves(), &Leaf::unscaled)) {
    fail<AutogradError>(
        "step: loss.backward() knows nothing of the LossScaler; call clear_grad(), and use the optimizer's "
        "backward(loss) or minimize(loss)");
  }
  begin_step();
  seen_backward_calls_ = calls;
  consume_gradients(program);
}

SAMPAN_BODY void OptimizerEngine::consume_gradients(const void* program) {
  const ObservedSection section("optimizer step");
  if (group_size > 0) {
    merge(program);
  } else {
    update(program);
  }
  advance_random_step();
}

SAMPAN_BODY void OptimizerEngine::abandon_step() const {
  if (exchange != nullptr) exchange->abandon_step();
  parameters.clear_gradients();
}

SAMPAN_BODY void OptimizerEngine::refuse_earlier_gradients(const char* operation) const {
  if (!parameters.has_gradients()) return;
  fail<AutogradError>(operation,
                      ": the parameters still hold gradients from an earlier backward(); drop them with "
                      "clear_grad(), or use them with step()");
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::begin_step() {
  refuse_averaged("make a step");
  feed.top_up(parameters);
  feed.require_factor();
  has_begun = true;
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::refuse_averaged(const char* action) const {
  if (averaged) fail<ValueError>("optimizer: cannot ", action, " while the model holds the weights of averaged()");
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::follow_writes() {
  if (own_writes_ == 0) parameters.for_each([&](Tracked& tracked) { tracked.follow_write(layout); });
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::accept_writes() {
  parameters.for_each([](Tracked& tracked) { tracked.version = tracked.value.storage().version(); });
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::update(const void* program) {
  refusal_.reset();
  gpu_loss_ = {};
  if (exchange != nullptr) {
    update_in_job(program);
  } else {
    const std::vector<Array> losses = doubtful_losses();
    if (losses.size() == 1 && !judges_on_host() && &losses.front().memory() == &parameters.shelves().front().memory()) {
      gpu_loss_ = {losses.front().address(), losses.front().dtype()};
    } else {
      mark_bad_losses(losses, {});
    }
    update_here(program);
  }
  if (refusal_) refusal_->report();
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::update_in_job(const void* program) {
  refuse_captured_exchange();
  Contribution own = contribution(group_size > 0 ? Array{} : first_loss_weight());
  const double loss = is_finite(own.weight) && own.weight != 0 ? bad_loss() : own.weight;
  // The job's weight is a sum, so this reaches every process.
  if (!is_finite(loss)) own = {highest<double>, 1, is_finite(own.samples) ? own.samples : 1, own.proportions};
  exchange->update(program, own);
  if (refusal_) refusal_->set_loss(loss);
}

SAMPAN_BODY void OptimizerEngine::announce_backward(const Array& loss_weight) const {
  refuse_captured_exchange();
  exchange->begin_backward(contribution(loss_weight));
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::update_here(const void* program) {
  choose_targets();
  const std::vector<Array> sums = zero_sums();
  for (int pass = layout.passes - 1; pass >= 0; --pass) measure(program, pass, sums);
  apply(program, sums);
}

SAMPAN_BODY void OptimizerEngine::choose_targets() {
  follow_writes();
  for (Shelf& shelf : parameters.shelves()) gather_targets(shelf);
}

SAMPAN_BODY std::vector<Array> OptimizerEngine::zero_sums() const {
  std::vector<Array> sums;
  for (const Shelf& shelf : parameters.shelves()) {
    const auto rows = static_cast<Index>(shelf.targets.size()) + 1;
    sums.push_back(Array::zeros(shelf.memory(), DType::f64, {layout.passes, rows, sums_per_pass}));
  }
  return sums;
}

SAMPAN_BODY void OptimizerEngine::measure(const void* program, int pass, const std::vector<Array>& sums) {
  const std::vector<Shelf>& shelves = parameters.shelves();
  const bool on_host = judges_on_host();
  const auto pass_on = [&](const double* number, std::size_t to) {
    const AnyReal value{number};
    shelves[to].kernels.mark(shelves[to], {std::span(&value, 1), {}, tables_of(to, sums).totals_of(pass)});
  };
  for (std::size_t i = 0; i < shelves.size(); ++i) {
    const Shelf& shelf = shelves[i];
    const StepTables tables = tables_of(i, sums);
    layout.has_sums ? shelf.kernels.measure(shelf, program, tables, pass) : shelf.kernels.check(shelf, tables);
    // Other processes hear only of the totals.
    if (on_host) pass_on(&tables.control->weight, i);
  }
  if (shelves.size() == 1 && !add_other_stages) return;
  if (on_host || layout.has_sums) return share_totals(pass, sums);
  // One GPU has at most a shelf of floats and one of doubles, and can tell each of the other without a wait.
  for (std::size_t i = 0; i < 2; ++i) pass_on(tables_of(1 - i, sums).totals_of(pass), i);
}

SAMPAN_BODY void OptimizerEngine::apply(const void* program, const std::vector<Array>& sums) {
  const std::vector<Shelf>& shelves = parameters.shelves();
  const bool on_host = judges_on_host();
  refusal_.reset();
  if (on_host) judge(sums);
  for (std::size_t i = 0; i < shelves.size(); ++i) {
    const Reporting by_gpu = i + 1 == shelves.size() ? Reporting::always : Reporting::with_findings;
    shelves[i].kernels.update(shelves[i], program, tables_of(i, sums), scaling, on_host ? Reporting::never : by_gpu);
  }
  parameters.for_each([&](const Tracked& tracked) {
    if (!refusal_ && tracked.leaf() != nullptr && tracked.is_due()) tracked.value.mark_changed();
  });
  accept_writes();
  parameters.clear_gradients();
  feed.count_attempt();
  note_for_replay(true);
}

SAMPAN_BODY StepTables OptimizerEngine::tables_of(std::size_t position, const std::vector<Array>& sums) const {
  const Shelf& shelf = parameters.shelves()[position];
  return {shelf.control.data<StepControl>(),
          shelf.lr_factors.data<double>(),
          shelf.lr_factors.size(),
          sums[position].data<double>(),
          layout.passes,
          static_cast<Index>(shelf.targets.size()),
          max_skips,
          checks_squares,
          gpu_loss_};
}

SAMPAN_BODY SAMPAN_NOINLINE Contribution OptimizerEngine::contribution(const Array& loss_weight) const {
  if (group_size > 0) {
    const double weight = parameters.read_control().weight;
    return {weight, 1, weight, group_proportions.value_or(0)};
  }
  const std::vector<double> weights = weights_on_host("job", loss_weight);
  const double weight = weights.front();
  return {weight, weight, batch_samples >= 0 ? static_cast<double>(batch_samples) : weight,
          proportions_of("job", weights)};
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::merge(const void* program) {
  refuse_bad_call();
  const bool capturing = thread_context().replayables != nullptr;
  const Array weights = first_loss_weight();
  note_proportions(weights);
  if (merged_calls == 0) {
    group_is_captured_ = capturing;
    for (const Shelf& shelf : parameters.shelves()) {
      shelf.memory().zero(shelf.control_field(offsetof(StepControl, weight)).address(), sizeof(double));
    }
  } else if (capturing && !group_is_captured_) {
    report_split_group();
  }
  const Array weight = first_weight(weights);
  for (Shelf& shelf : parameters.shelves()) shelf.kernels.merge(shelf, weight);
  mark_bad_losses(doubtful_losses(), weight);
  parameters.clear_gradients();
  note_for_replay(false);
  if (++merged_calls >= group_size) close_group(program);
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::close_group(const void* program) {
  // What was gathered before a parameter was frozen is still due.
  struct Thawed {
    std::vector<Leaf*> leaves;
    ~Thawed() {
      for (Leaf* leaf : leaves) leaf->frozen = true;
    }
  } thawed;
  for (Shelf& shelf : parameters.shelves()) {
    for (Tracked& tracked : shelf.tracked) {
      Leaf* const leaf = tracked.leaf();
      if (leaf == nullptr) continue;
      leaf->gradient = std::exchange(tracked.merged, {});
      leaf->row_gradients = std::exchange(tracked.merged_rows, {});
      leaf->settle_rows = shelf.kernels.settle_rows;  // the rows may have come from a checkpoint
      if (leaf->frozen && leaf->has_gradient()) thawed.leaves.emplace_back(leaf)->frozen = false;
    }
  }
  merged_calls = 0;
  update(program);
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::note_proportions(const Array& weights) {
  constexpr const char* user = "GradientMerge";
  if (merged_calls == 0) group_proportions.reset();
  double proportions = 0;
  if (weights.defined() && weights.rank() > 0) {
    if (thread_context().replayables != nullptr)
      refuse_loss_terms(user, "a captured step cannot compare their weights");
    const std::vector<double> on_host = weights_on_host(user, weights);
    proportions = proportions_of(user, on_host);
    if (on_host.front() == 0) return;
  }
  require_same_proportions(user, proportions, group_proportions.value_or(proportions));
  group_proportions = proportions;
}

SAMPAN_BODY Array OptimizerEngine::loss_scale_in(Memory& memory) const {
  const Shelf* nearest = &parameters.shelves().front();
  for (const Shelf& shelf : parameters.shelves()) {
    if (&shelf.memory() == &memory) nearest = &shelf;
  }
  return nearest->control_field(offsetof(StepControl, loss_scale)).copied_to(memory);
}

SAMPAN_BODY void OptimizerEngine::ReplayedStep::check() const {
  engine->refuse_averaged("make a step");
  if (engine->merged_calls != 0) report_split_group();
  if (engine->group_changes != group_changes) {
    fail<ValueError>("set_group was called after the step was captured; call its reset()");
  }
  engine->feed.require_factor();
  if (thread_context().replayables == nullptr) engine->follow_writes();
}

SAMPAN_BODY void OptimizerEngine::ReplayedStep::replay() const {
  if (!updates) return;
  engine->accept_writes();
  engine->feed.count_attempt();
  engine->feed.top_up(engine->parameters);
}

SAMPAN_BODY void OptimizerEngine::refuse_captured_exchange() {
  if (thread_context().replayables != nullptr) fail<ValueError>("a step of a job cannot be captured");
}

SAMPAN_BODY void OptimizerEngine::report_split_group() {
  fail<ValueError>("a captured step must hold all the calls of a GradientMerge group, and start with none open");
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::note_for_replay(bool updates) {
  if (thread_context().replayables == nullptr) return;
  const auto step = std::make_shared<ReplayedStep>();
  step->engine = shared_from_this();
  step->group_changes = group_changes;
  step->updates = updates;
  thread_context().replayables->push_back(step);
}

SAMPAN_BODY void OptimizerEngine::gather_targets(Shelf& shelf) const {
  shelf.targets.clear();
  for (Tracked& tracked : shelf.tracked) {
    if (!tracked.is_due()) continue;
    tracked.fit_state(layout);
    if (tracked.leaf() != nullptr) tracked.leaf()->settle_gradient(false);
    shelf.targets.push_back(tracked.target());
  }
  // After the others, whose positions in the sums a parameter server counts on.
  for (Tracked& tracked : shelf.tracked) {
    if (tracked.is_due() || !tracked.is_averaged(layout)) continue;
    tracked.fit_state(layout);
    shelf.targets.push_back(tracked.target());
  }
}

SAMPAN_BODY SAMPAN_NOINLINE Array OptimizerEngine::first_loss_weight() const {
  for (const Leaf* leaf : parameters.leaves()) {
    if (leaf->loss_weight.defined()) return leaf->loss_weight;
  }
  return {};
}

SAMPAN_BODY bool OptimizerEngine::judges_on_host() const {
  const std::vector<Shelf>& shelves = parameters.shelves();
  return exchange != nullptr || add_other_stages || std::ranges::any_of(shelves, [&](const Shelf& shelf) {
           return shelf.memory().is_host() || &shelf.memory() != &shelves.front().memory();
         });
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::judge(const std::vector<Array>& sums) {
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const Shelf& shelf = parameters.shelves()[i];
    StepTables tables = tables_of(i, sums);
    Array control;
    Array copied_sums;
    if (!shelf.memory().is_host()) {
      control = shelf.control.copied_to(Cpu::memory());
      copied_sums = sums[i].copied_to(Cpu::memory());
      tables.control = control.data<StepControl>();
      tables.sums = copied_sums.data<double>();
    }
    if (!tables.refuses()) return;  // all shelves have the same totals
    const Refusal found = tables.refusal(TargetName{shelf.targets.data()});
    if (!refusal_ || (refusal_->findings & Refusal::bad_gradient) < (found.findings & Refusal::bad_gradient) ||
        refusal_->name == nullptr) {
      refusal_ = found;
    }
  }
}

SAMPAN_BODY void OptimizerEngine::judge_sums(std::span<double> sums, const std::vector<const Tracked*>& targets) {
  StepControl control = parameters.read_control();
  control.weight = 1;
  const StepTables tables{&control, nullptr, 1, sums.data(), 1, std::ssize(targets), max_skips};
  if (refusal_ || !tables.refuses()) return;
  std::vector<UpdateTarget> named(targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) named[i].name = targets[i] != nullptr ? targets[i]->name() : nullptr;
  refusal_ = tables.refusal(TargetName{named.data()});
}

SAMPAN_BODY SAMPAN_NOINLINE std::vector<Array> OptimizerEngine::doubtful_losses() const {
  std::vector<Array> losses;
  std::unordered_set<const void*> listed;
  for (const Leaf* leaf : parameters.leaves()) {
    for (const Array& loss : leaf->doubtful_losses) {
      if (listed.insert(loss.address()).second) losses.push_back(loss);
    }
  }
  return losses;
}

SAMPAN_BODY SAMPAN_NOINLINE double OptimizerEngine::bad_loss() const {
  for (const Array& loss : doubtful_losses()) {
    const Array on_host = loss.copied_to(Cpu::memory());
    if (const double value = AnyReal{on_host.address(), loss.dtype()}.read(); !is_finite(value)) return value;
  }
  return 0;
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::mark_bad_losses(const std::vector<Array>& losses,
                                                                  const Array& weight) const {
  if (losses.empty()) return;
  for (const Shelf& shelf : parameters.shelves()) {
    std::vector<Array> copies;
    const auto on_shelf = [&](const Array& scalar) -> AnyReal {
      if (!scalar.defined() || &scalar.memory() == &shelf.memory()) return {scalar.address(), scalar.dtype()};
      return {copies.emplace_back(scalar.copied_to(shelf.memory())).address(), scalar.dtype()};
    };
    std::vector<AnyReal> values(losses.size());
    std::ranges::transform(losses, values.begin(), on_shelf);
    shelf.kernels.mark(shelf, {values, on_shelf(weight), &shelf.control.data<StepControl>()->weight});
  }
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::refuse_bad_call() {
  const auto is_on_gpu = [](const Shelf& shelf) { return !shelf.memory().is_host(); };
  if (skips() || exchange != nullptr || add_other_stages || std::ranges::any_of(parameters.shelves(), is_on_gpu))
    return;
  StepControl control = parameters.read_control();
  control.weight = loss_weight_on_host(first_loss_weight());
  if (is_finite(control.weight) && control.weight == 0) return;
  control.weight += bad_loss();
  std::optional<Refusal> found;
  for (Shelf& shelf : parameters.shelves()) {
    shelf.targets.clear();
    for (const Tracked& tracked : shelf.tracked) {
      const auto add = [&](const Array& values) {
        UpdateTarget& target = shelf.targets.emplace_back();
        target.size = values.size();
        target.gradient = values.address();
        target.name = tracked.name();
      };
      if (tracked.leaf() == nullptr) continue;
      if (tracked.leaf()->gradient.defined()) add(tracked.leaf()->gradient);
      for (const RowGradient& piece : tracked.leaf()->row_gradients) add(piece.values);
    }
    std::vector<double> sums((shelf.targets.size() + 1) * sums_per_pass);
    const StepTables tables{&control, nullptr, 1, sums.data(), 1, std::ssize(shelf.targets), max_skips};
    shelf.kernels.check(shelf, tables);
    if (!tables.refuses() || (found && found->name != nullptr)) continue;
    found = tables.refusal(TargetName{shelf.targets.data()});
  }
  if (!found) return;
  parameters.clear_gradients();
  found->report();
}

SAMPAN_BODY SAMPAN_NOINLINE void OptimizerEngine::share_totals(int pass, const std::vector<Array>& sums) const {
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

SAMPAN_BODY OwnWrites::OwnWrites(OptimizerEngine& engine) : engine_(engine) {
  engine_.follow_writes();
  ++engine_.own_writes_;
}

SAMPAN_BODY OwnWrites::~OwnWrites() {
  --engine_.own_writes_;
  engine_.accept_writes();
}

}  // namespace sampan::detail
