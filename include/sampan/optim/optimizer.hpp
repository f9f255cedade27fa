// The optimizer: a list of policies over the parameters of a module.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <memory>
#include <sampan/data/batch.hpp>
#include <sampan/optim/averaged_scope.hpp>
#include <sampan/optim/engine.hpp>
#include <sampan/optim/engine_state.hpp>
#include <sampan/optim/groups.hpp>
#include <sampan/optim/policy_list.hpp>
#include <sampan/optim/shelf_kernels.hpp>
#include <sampan/tensor/loss.hpp>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace sampan::detail {

/// Stands in for the engine of a per-example policy.
struct WholeBatch {
  using Engine = WholeBatch;
  WholeBatch(const auto& /*policy*/, const auto& /*module*/) {}
};

/// A model that shares out its forward and backward passes, and has `sampan_leave_gradients(batch, loss_of, trainer)`.
template <class M>
concept RunsOwnPasses = M::sampan_runs_own_passes;

template <class F, class Model, class Batch>
concept LossFunctionFor = RunsOwnPasses<Model> || std::invocable<F, Model&, const Batch&>;

struct OptimizerAccess {
  static const std::shared_ptr<OptimizerEngine>& engine(const auto& optimizer) { return optimizer.engine_; }
  static const auto& program(const auto& optimizer) { return optimizer.program_; }
};

/// Tells the engine the size of the batch for as long as it lives.
struct BatchScope {
  BatchScope(OptimizerEngine& stepping, [[maybe_unused]] const auto& batch) : engine(stepping) {
    if constexpr (requires { batch.fillers(); }) engine.batch_samples = batch.size();
  }
  BatchScope(const BatchScope&) = delete;
  BatchScope& operator=(const BatchScope&) = delete;
  ~BatchScope() { engine.batch_samples = -1; }

  OptimizerEngine& engine;
};

}  // namespace sampan::detail

namespace sampan::optim {

/// `optim::Optimizer opt{net, optim::Adam{.lr = 1e-3}};` It holds the parameters, not the module, which can be moved.
/// However long the list, a step writes each parameter once. It belongs to one thread at a time.
///
/// In the policies' formulas, p is a parameter, g its gradient and t the number of its update from 1, and state starts
/// at zero. Formulas and defaults are Paddle's, unless a policy says otherwise. A parameter has no state before its
/// first update, can be thawed at any time, and counts its own updates. On the CPU, an update takes subnormal numbers
/// for zero.
///
/// Rows that a row-sparse gradient lacks are updated as if theirs were zero. A step visits only the batch's rows under
/// a lazy rule, or under Sgd, Adagrad or Ftrl without a decay. Dpsgd visits every row, and so do Lookahead and the
/// averagers whenever they act.
template <Policy... Policies>
class Optimizer {
  using List = detail::PolicyList<Policies...>;
  static constexpr bool scales = List::has(Stage::scale);
  static constexpr bool merges = List::has(Stage::merge);
  static constexpr bool per_example = List::has(Stage::per_example);

  static_assert(List::count(Stage::rule) == 1,
                "an optimizer needs exactly one update rule, such as optim::Sgd or optim::Adam");
  static_assert(List::names_differ(), "an optimizer cannot have a policy twice, or two policies of one name");
  static_assert(!(scales && per_example), "Dpsgd clips each example's true gradient, so it cannot have a LossScaler");

  using Program = decltype(List::program(std::declval<const Policies&>()...));
  using PerExample = typename std::conditional_t<per_example, typename List::template Ranked<Stage::per_example>,
                                                 detail::WholeBatch>::Engine;
  static constexpr int passes = Program::All::passes;

 public:
  /// For several modules, pass `std::tie(encoder, decoder)`.
  template <Module M>
  explicit Optimizer(M&& module, const Policies&... policies)
      : program_((validate(policies), ..., List::program(policies...))),
        per_example_(List::template first_of<Stage::per_example>(policies...), module) {
    static_assert(std::is_lvalue_reference_v<M> || detail::TupleLike<M>,
                  "the module is a temporary, so nothing could use what is trained");
    const auto track = [&]<class X>([[maybe_unused]] const std::string& name, [[maybe_unused]] const X& tensor) {
      using T = detail::ElementOf<X>;
      if constexpr (std::floating_point<T>) {
        engine_->parameters.add(
            name, detail::value_of(tensor), detail::StateAccess::file_axes(tensor),
            detail::shelf_kernels<T, detail::DeviceOf<X>, Program, merges>(std::make_integer_sequence<int, passes>{}));
      }
    };
    for_each_parameter(module, track);
    engine_->require_parameters();
    if constexpr (List::has(Stage::averager)) for_each_buffer(module, track);

    engine_->layout.states = Program::states;
    engine_->layout.scalars = Program::All::scalars;
    engine_->layout.passes = std::max(passes, 1);
    engine_->layout.has_sums = passes > 0;
    engine_->checks_squares = (detail::SquaresGradient<Policies> || ...) && !List::has(Stage::clip);
    program_.chain.describe(engine_->layout.policies);
    detail::StepControl control;
    (adopt(policies, control), ...);
    engine_->parameters.write_control(control);
  }
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
  ~Optimizer() = default;

  /// Adds to the gradients of this optimizer's parameters only, with its loss scale.
  template <FloatingTensor X>
  void backward(const X& loss, BackwardOptions options = {}) {
    static_assert(!per_example, "Dpsgd must run the forward pass itself: use minimize(model, batch, loss_of)");
    differentiate(loss, options);
  }

  /// Updates each parameter that has a gradient, and consumes the gradients. Here and in `minimize`, a loss or a
  /// gradient that is not finite is a NonFiniteError. That drops the gradients and changes nothing else. A GPU throws
  /// at the next read by the host, and makes no update in between; a job throws in every trainer of that step. Without
  /// clipping, rules that keep squares also refuse a gradient whose square overflows: from 1.8e19 in float.
  void step() {
    static_assert(!per_example, "Dpsgd must run the forward pass itself: use minimize(model, batch, loss_of)");
    engine_->step(&program_);
  }

  /// Backward, for this optimizer's parameters only, and then a step. They must hold no earlier gradients.
  template <FloatingTensor X>
  void minimize(const X& loss, BackwardOptions options = {}) {
    static_assert(!per_example, "Dpsgd must run the forward pass itself: use minimize(model, batch, loss_of)");
    whole_step([&] { differentiate(loss, options, true); });
  }

  /// Minimizes `loss_of(model, batch)` over the batch's real samples, and returns that loss without its graph. A loop
  /// in this form leaves it to the library when and where the forward pass runs: `model` can be a dist::Replicas.
  template <class Model, class Batch, detail::LossFunctionFor<Model, Batch> LossFunction>
  auto minimize(Model& model, const Batch& batch, LossFunction&& loss_of) {
    const auto& samples = detail::without_fillers(batch);
    const detail::BatchScope scope(*engine_, samples);
    if constexpr (per_example) {
      static_assert(!detail::RunsOwnPasses<Model>,
                    "Dpsgd runs each example's passes itself, so it cannot have replicas");
      const auto spent = per_example_.accountant();
      try {
        return step_with([&] {
          return per_example_.leave_gradients(engine_->parameters.leaves(), model, samples, loss_of, engine_->skips(),
                                              [&](const auto& loss) { differentiate(loss, {}); });
        });
      } catch (const NonFiniteError&) {
        // In a job, the other processes have seen the gradient.
        if (engine_->exchange == nullptr) per_example_.set_accountant(spent);
        throw;
      }
    } else if constexpr (detail::RunsOwnPasses<Model>) {
      return step_with([&] { return model.sampan_leave_gradients(samples, loss_of, Trainer{*this}); });
    } else {
      engine_->refuse_averaged("make a step");
      const auto loss = loss_of(model, samples);
      minimize(loss);
      return loss.detach();
    }
  }

  /// Updates with what GradientMerge has gathered of an unfinished group. If there is none, it does nothing.
  void flush() {
    if constexpr (merges) {
      if (engine_->merged_calls == 0) return;
      engine_->refuse_earlier_gradients("flush");
      engine_->begin_step();
      engine_->close_group(&program_);
    }
  }

  /// Drops the gradients without a step.
  void clear_grad() { engine_->parameters.clear_gradients(); }

  /// Changes the settings of the parameters whose names match. In the pattern, * stands for any text. A later call
  /// overrides only what it sets, and exclusions add up.
  void set_group(std::string_view pattern, const Group& group) {
    const auto matches = [&](const std::string& name, const Dims&) { return detail::matches_pattern(name, pattern); };
    select_group(detail::text("'", pattern, "'"), matches, group);
  }
  /// The same for those that `selects(name)` or `selects(name, dims)`.
  template <class Predicate>
    requires std::predicate<Predicate, std::string> || std::predicate<Predicate, std::string, Dims>
  void set_group(const Predicate& selects, const Group& group) {
    if constexpr (std::predicate<Predicate, std::string>) {
      set_group([&](const std::string& name, const Dims&) { return selects(name); }, group);
    } else {
      select_group("the predicate", selects, group);
    }
  }

  /// The rate before the factors of the schedule and of groups.
  double lr() const { return engine_->lr; }
  void set_lr(double lr) {
    detail::check_setting("optimizer", "lr", lr);
    refuse_in_capture("set_lr");
    engine_->lr = lr;
    if (!engine_->has_begun) engine_->stated_rate.preset = lr;
    for (const detail::Shelf& shelf : engine_->parameters.shelves()) {
      shelf.memory().upload(shelf.control_field(offsetof(detail::StepControl, lr)).address(), &lr, sizeof lr);
    }
  }

  /// From now on, the update that `steps()` counts as number n from 0 has the rate `lr() * schedule(n)`. The result
  /// must depend only on n and on what the schedule has observed: for a GPU it is computed well ahead.
  ///
  /// A schedule is any copyable callable. It may have `validate()`, `observe(double metric)`, `save_state` and
  /// `load_state`, which Warmup passes on. A group's `lr_factor` scales its floor too.
  template <std::regular_invocable<std::int64_t> S>
  void set_schedule(S schedule) {
    refuse_in_capture("set_schedule");
    const std::int64_t next = steps();
    engine_->feed.set_schedule(std::make_unique<detail::HeldSchedule<S>>(std::move(schedule)));
    engine_->feed.refill(engine_->parameters, next);
  }
  /// Tells a schedule such as OnPlateau the result of an evaluation.
  void observe(double metric) {
    refuse_in_capture("observe");
    if (engine_->feed.schedule() == nullptr) detail::fail<ValueError>("observe: call set_schedule first");
    const std::int64_t next = steps();
    engine_->feed.schedule()->observe(metric);
    engine_->feed.refill(engine_->parameters, next);
  }

  // These three read the device's memory, and so wait for a GPU.

  /// The rate of the next update, before the factors of groups.
  double current_lr() const {
    return engine_->feed.schedule() != nullptr ? lr() * engine_->feed.schedule()->factor(steps()) : lr();
  }
  /// How many updates have been made. Skipped steps do not count, and a merged group counts once.
  std::int64_t steps() const { return static_cast<std::int64_t>(engine_->parameters.read_control().updates); }
  /// 1 without a LossScaler.
  double loss_scale() const { return engine_->parameters.read_control().loss_scale; }

  /// `{ const auto scope = opt.averaged(); evaluate(net); }` With two averagers, name one: `averaged<optim::Ema>()`.
  /// Inside the scope, a step, a checkpoint and a second scope are refused.
  AveragedScope averaged() {
    static_assert(List::count(Stage::averager) < 2,
                  "this optimizer has several averagers: call averaged<optim::Ema>()");
    return averaged<typename List::template Ranked<Stage::averager>>();
  }
  template <Policy Averager>
  AveragedScope averaged() {
    static_assert(Averager::stage == Stage::averager && (std::same_as<Averager, Policies> || ...),
                  "averaged() needs an averager of this optimizer, such as optim::Ema");
    return {engine_, Averager::name};
  }

  /// The privacy spent so far by Dpsgd: the steps together are (epsilon, delta)-differentially private.
  double epsilon(double delta) const {
    static_assert(per_example, "only an optimizer with optim::Dpsgd has an epsilon");
    return per_example_.epsilon(delta);
  }

  /// States that the buffers whose names match, such as a Standardizer's, hold nothing of the private data. Dpsgd
  /// refuses any other that holds more than zeros or ones. In the pattern, * stands for any text.
  void declare_public(std::string_view pattern) {
    static_assert(per_example, "only an optimizer with optim::Dpsgd tells public buffers from others");
    per_example_.declare_public(pattern);
  }

  /// By default, a parameter that the loss depends on, that is not frozen and that no optimizer holds is an error.
  void allow_unowned_parameters(bool allow = true) { engine_->allows_unowned = allow; }

  static constexpr std::string_view checkpoint_name = "optimizer";
  /// For checkpoints. Policies' settings and groups are not state: the program makes them again. The rate is restored,
  /// unless this program states another one than the saved run began with. It states one in its rule, or by `set_lr`
  /// before the load. A file from 0.1.0 does not say how its run began, so its rate is always restored; call `set_lr`
  /// after the load to change it.
  void save_state(StateWriter& writer) const {
    detail::save_engine(*engine_, writer);
    if constexpr (per_example) writer.part("dpsgd", per_example_);
  }
  void load_state(StateReader& reader) {
    detail::load_engine(*engine_, reader);
    if constexpr (per_example) reader.part("dpsgd", per_example_);
  }

 private:
  /// The optimizer's part in a backward pass. `trains` and `root_gradient` can be called from several threads.
  struct Trainer {
    Optimizer& self;

    /// The step's only backward pass.
    void backward(const auto& loss) const { self.differentiate(loss, {}, true); }

    detail::OptimizerEngine& engine() const { return *self.engine_; }

    bool trains(const detail::Leaf& leaf) const { return engine().trains(leaf); }
    [[noreturn]] static void report_unreached() { detail::OptimizerEngine::report_unreached(); }

    template <Floating T, AnyDevice Device>
    detail::Array root_gradient(Device device) const {
      if constexpr (scales) {
        return detail::converted<T, double>(device, self.engine_->loss_scale_in(device.memory()));
      } else {
        return detail::filled<T>(device, {}, 1);
      }
    }

    /// Tells GradientMerge or a job what the gradients that have been left are worth.
    template <FloatingTensor X>
    void note_weight(const X& loss) const {
      if (!per_example && (merges || engine().exchange != nullptr)) engine().note_loss_weight(weight_of(loss));
    }

    /// A job takes a plain scalar for the mean over its batch, if it knows that. Otherwise its weight is absent.
    template <FloatingTensor X>
    detail::Array weight_of([[maybe_unused]] const X& loss) const {
      if constexpr (detail::is_loss<X>) {
        return detail::LossAccess::weights(loss);
      } else {
        if (merges || per_example || engine().batch_samples < 0) return {};
        const auto samples = static_cast<double>(engine().batch_samples);
        return detail::Array::from_host(Cpu::memory(), DType::f64, {}, &samples);
      }
    }
  };

  template <class P>
  static void validate([[maybe_unused]] const P& policy) {
    if constexpr (requires { policy.validate(); }) policy.validate();
  }

  template <class P>
  void adopt([[maybe_unused]] const P& policy, [[maybe_unused]] detail::StepControl& control) {
    if constexpr (P::stage == Stage::rule) {
      detail::check_setting(P::name, "lr", policy.lr);
      engine_->lr = engine_->stated_rate.of_rule = control.lr = policy.lr;
    } else if constexpr (P::stage == Stage::merge) {
      engine_->group_size = policy.steps;
    } else if constexpr (P::stage == Stage::per_example) {
      engine_->privacy = {policy.max_norm, policy.noise_multiplier};
    } else if constexpr (P::stage == Stage::scale) {
      engine_->scales = true;
      engine_->scaling = {policy.growth, policy.backoff, static_cast<double>(policy.growth_interval),
                          static_cast<double>(policy.backoff_interval)};
      control.loss_scale = policy.initial_scale;
    }
    if constexpr (P::stage == Stage::scale || P::stage == Stage::check) {
      engine_->max_skips = std::max(engine_->max_skips, static_cast<double>(policy.max_skips));
    }
  }

  static void refuse_in_capture(const char* operation) {
    if (detail::thread_context().replayables == nullptr) return;
    detail::fail<ValueError>(operation, ": a replay of a captured step would not do this; call it between the steps");
  }

  void select_group(const std::string& what, const detail::Selector& selects, const Group& group) {
    refuse_in_capture("set_group");
    detail::apply_group(engine_->parameters, engine_->layout, what, selects, group);
    ++engine_->group_changes;
  }

  template <FloatingTensor X>
  void differentiate(const X& loss, BackwardOptions options, bool is_only_pass = false) {
    static_assert(X::rank == 0, "an optimizer needs a scalar loss: reduce it with mean_loss, mean or sum");
    const Trainer trainer{*this};
    engine_->backward(detail::value_of(loss), trainer.template root_gradient<detail::ElementOf<X>>(loss.device()),
                      engine_->exchange != nullptr ? trainer.weight_of(loss) : detail::Array{}, options,
                      is_only_pass && !merges);
    trainer.note_weight(loss);
    if constexpr (!per_example) engine_->note_loss(detail::value_of(loss).array);
  }

  /// A step whose gradients come from a function that returns their loss.
  template <class LeaveGradients>
  auto step_with(const LeaveGradients& leave_gradients) {
    decltype(leave_gradients()) loss;
    whole_step([&] {
      loss = leave_gradients();
      // Dpsgd skips examples, not steps: no one example may decide whether a step is made.
      if (!per_example || !engine_->skips()) engine_->note_loss(detail::value_of(loss).array);
    });
    return loss;
  }

  template <class LeaveGradients>
  void whole_step(const LeaveGradients& leave_gradients) {
    engine_->refuse_earlier_gradients("minimize");
    engine_->begin_step();
    try {
      leave_gradients();
      engine_->consume_gradients(&program_);
    } catch (...) {
      engine_->abandon_step();
      throw;
    }
  }

  Program program_;
  PerExample per_example_;
  std::shared_ptr<detail::OptimizerEngine> engine_ = detail::OptimizerEngine::make();

  friend detail::OptimizerAccess;
};

template <class M, class... Policies>
Optimizer(M&&, Policies...) -> Optimizer<Policies...>;

}  // namespace sampan::optim
