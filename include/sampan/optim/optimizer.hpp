// The optimizer: a list of policies over the parameters of a module.
#pragma once

#include <concepts>
#include <cstdint>
#include <sampan/optim/parameter_set.hpp>
#include <sampan/optim/program.hpp>
#include <sampan/tensor/loss.hpp>
#include <string>

namespace sampan::optim {

/// `optim::Optimizer opt{net, optim::Adam{.lr = 1e-3}};` It holds the parameters, not the module, which can be moved.
/// However long the list, a step reads and writes each parameter once.
template <Policy... Policies>
class Optimizer {
  static_assert(((Policies::stage == Stage::rule ? 1 : 0) + ... + 0) == 1,
                "an optimizer needs exactly one update rule, such as optim::Sgd or optim::Adam");
  using Program = detail::Program<Policies...>;

 public:
  /// For several modules, pass `std::tie(encoder, decoder)`.
  template <Module M>
  explicit Optimizer(M&& module, const Policies&... policies) : program_{policies...} {
    static_assert(std::is_lvalue_reference_v<M> || detail::TupleLike<M>,
                  "the module is a temporary, so nothing could use what is trained");
    (adopt(policies), ...);
    for_each_parameter(module, [&]<class P>(const std::string& name, const P& parameter) {
      parameters_.add(name, detail::value_of(parameter),
                      detail::update_shelf<detail::ElementOf<P>, detail::DeviceOf<P>, Program>);
    });
    if (parameters_.empty())
      detail::fail<ValueError>("optimizer: the module has no parameters; list its layers in SAMPAN_MEMBERS");
    set_lr(lr_);
  }

  /// Updates each parameter that has a gradient, and consumes the gradients.
  void step() {
    for (const std::weak_ptr<detail::Leaf>& reached : detail::unowned_parameters()) {
      const std::shared_ptr<detail::Leaf> leaf = reached.lock();
      if (leaf != nullptr && leaf->has_gradient()) check_owned(*leaf);
    }
    const std::uint64_t backward_calls = detail::backward_calls().load();
    if (backward_calls == seen_backward_calls_ && !parameters_.has_gradients()) {
      detail::fail<AutogradError>("step: there are no gradients; call loss.backward() first, or use minimize(loss)");
    }
    update();
    seen_backward_calls_ = backward_calls;
  }

  /// Backward, for this optimizer's parameters only, and then a step. They must hold no earlier gradients.
  template <FloatingTensor X>
  void minimize(const X& loss, BackwardOptions options = {}) {
    static_assert(X::rank == 0, "minimize needs a scalar loss: reduce it with mean_loss, mean or sum");
    detail::BackwardPass pass(detail::value_of(loss));
    for (const std::shared_ptr<detail::Leaf>& leaf : pass.leaves()) check_owned(*leaf);
    if (!pass.want([&](const detail::Leaf& leaf) { return parameters_.holds(leaf); })) {
      detail::fail<AutogradError>(
          "minimize: the loss depends on none of this optimizer's parameters that is not frozen");
    }
    if (parameters_.has_gradients()) {
      detail::fail<AutogradError>(
          "minimize: the parameters still hold gradients from an earlier backward(); drop them with clear_grad(), or "
          "add to them with loss.backward() and step()");
    }
    try {
      pass.run(detail::filled<detail::ElementOf<X>>(loss.device(), {}, 1), options);
      update();
    } catch (...) {
      clear_grad();
      throw;
    }
  }

  /// Minimizes `loss_of(model, batch)`, and returns that loss without its graph. A loop in this form leaves it to the
  /// library when and where the forward pass runs.
  template <class Model, class Batch, std::invocable<Model&, const Batch&> LossFunction>
  auto minimize(Model& model, const Batch& batch, LossFunction&& loss_of) {
    const auto loss = loss_of(model, batch);
    minimize(loss);
    return loss.detach();
  }

  /// Drops the gradients without a step.
  void clear_grad() { parameters_.clear_gradients(); }

  double lr() const { return lr_; }
  void set_lr(double lr) {
    detail::check_setting("optimizer", "lr", lr);
    if (detail::thread_context().replayables != nullptr) {
      detail::fail<ValueError>("set_lr: a captured step would set this same rate for ever; call it between the steps");
    }
    lr_ = lr;
    parameters_.set_lr(lr);
  }

  /// How many steps have been made.
  std::int64_t steps() const { return parameters_.steps(); }

  /// By default, a parameter that the loss depends on, that is not frozen and that no optimizer holds is an error.
  void allow_unowned_parameters(bool allow = true) { allows_unowned_ = allow; }

 private:
  template <class P>
  void adopt(const P& policy) {
    if constexpr (requires { policy.validate(); }) policy.validate();
    if constexpr (P::stage == Stage::rule) lr_ = policy.lr;
  }

  void check_owned(const detail::Leaf& leaf) const {
    if (leaf.is_parameter && leaf.optimizers == 0 && !allows_unowned_) detail::report_unowned(leaf);
  }

  void update() {
    parameters_.update(&program_);
    detail::advance_random_step();
  }

  Program program_;
  detail::ParameterSet parameters_;
  double lr_ = 0;
  std::uint64_t seen_backward_calls_ = detail::backward_calls().load();
  bool allows_unowned_ = false;
};

template <class M, class... Policies>
Optimizer(M&&, Policies...) -> Optimizer<Policies...>;

}  // namespace sampan::optim
