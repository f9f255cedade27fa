// What the battery trains: a small model, under any rule with any of the wrappers. Each rule is compiled once, with all
// of them; a group then excludes those that a run is not to have.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/catch.hpp"
#include "support/own_formulas.hpp"
#include "support/saved_state.hpp"
#include "support/tensors.hpp"

namespace sampan::test::battery {

using Reals = Tensor<Shape<dyn>, double, Device>;
using Ids = Tensor<Shape<dyn>, std::int64_t, Device>;
using RealLoss = Loss<double, Device>;

struct Model {
  Parameter<Shape<dyn, dyn>, double, Device> table{Tensor<Shape<dyn, dyn>, double, Device>::rand({13, 3})};
  Parameter<Shape<dyn>, double, Device> mix{Reals{0.5, -0.3, 0.8}};
  SAMPAN_MEMBERS(table, mix)
};

struct Batch {
  Ids ids;
  Reals targets;
  int number;

  // What Dpsgd needs.
  Index size() const { return ids.size(); }
  Batch slice(Index start, Index stop) const {
    return {sampan::slice<0>(ids, start, stop), sampan::slice<0>(targets, start, stop), number};
  }
  std::optional<data::PoissonDraw> poisson() const {
    return data::PoissonDraw{.samples = size(), .rate = 1, .series = 0, .number = number};
  }
};

/// Samples `first` to `first + count` of the ten of batch `number`. Some rows recur, and some are absent.
inline Batch batch_of(int number, int first = 0, int count = 10) {
  std::vector<std::int64_t> ids;
  std::vector<double> targets;
  for (int sample = first; sample < first + count; ++sample) {
    ids.push_back((5 * number + sample * sample) % 13);
    targets.push_back(1 + 0.25 * static_cast<double>(ids.back() % 4));
  }
  return {Ids(ids), Reals(targets), number};
}

struct Setup {
  std::vector<std::string_view> wrappers;
  bool sparse = true;
  std::int64_t merge_steps = has(optim::GradientMerge::name) ? 3 : 1;
  std::optional<optim::Dpsgd> privacy{};  ///< takes the place of the LossScaler

  bool has(std::string_view name) const { return std::find(wrappers.begin(), wrappers.end(), name) != wrappers.end(); }
};

inline const std::vector<std::string_view> excludable{
    optim::ClipByValue::name, optim::ClipByNorm::name,  optim::ClipByGlobalNorm::name,
    optim::L1Decay::name,     optim::L2Decay::name,     optim::Lookahead::name,
    optim::Ema::name,         optim::ModelAverage::name};

/// Every number that a model and its optimizer hold, by name.
using Numbers = std::map<std::string, std::vector<double>>;

class Trainer {
 public:
  explicit Trainer(const Setup& setup) : setup_(setup) {}
  virtual ~Trainer() = default;

  virtual void minimize(const Batch& batch) = 0;
  virtual void save_state(StateWriter& writer) const = 0;
  virtual void load_state(StateReader& reader) = 0;
  /// Over all rows, with the averaged weights if there are any.
  virtual double error() = 0;

  /// A sum of two terms.
  RealLoss loss(const Model& net, const Batch& batch) const {
    const auto rows = setup_.sparse ? embedding(batch.ids, net.table) : index_select<0>(net.table, batch.ids);
    const auto score = [&](const auto& x) { return Reals(sum<1>(x * net.mix)); };
    const Reals scores = setup_.has("recompute") ? recompute(score, rows) : score(rows);
    return mean_loss(square(scores - batch.targets)) + 1e-3 * mean_loss(square(rows));
  }

  /// Makes calls `first` to `last`, less one.
  void train(int first, int last) {
    for (int call = first; call < last; ++call) minimize(batch_of(call));
  }

  Numbers numbers() const {
    Numbers all{{"table", model.table.to_vector()}, {"mix", model.mix.to_vector()}};
    const detail::SavedState state = snapshot_state(*this);
    for (const auto& [name, saved] : state.arrays) {
      if (saved.array.dtype() != dtype_of<double>) continue;
      all[name].assign(saved.array.data<double>(), saved.array.data<double>() + saved.array.size());
    }
    for (const auto& [name, value] : state.values) {
      if (const auto* const real = std::get_if<double>(&value)) all[name] = {*real};
      if (const auto* const whole = std::get_if<std::int64_t>(&value)) all[name] = {static_cast<double>(*whole)};
    }
    return all;
  }

  Model model;

 protected:
  double live_error() const { return (loss(model, batch_of(0)) + loss(model, batch_of(1))).item(); }

  template <class Optimizer>
  void configure(Optimizer& opt) const {
    for (const std::string_view name : excludable) {
      if (!setup_.has(name)) opt.set_group("*", {.exclude = {name}});
    }
    if (setup_.has("schedule")) opt.set_schedule([](std::int64_t step) { return step % 2 == 0 ? 1.0 : 0.7; });
    if (setup_.has("group")) opt.set_group("mix", {.lr_factor = 0.5, .weight_decay = 0});
  }

  Setup setup_;
};

/// `Front` is a policy that works before the others: a LossScaler, or Dpsgd.
template <class Rule, class Front>
class TrainerWith final : public Trainer {
 public:
  TrainerWith(const Setup& setup, const Rule& rule, const Front& front)
      : Trainer(setup),
        opt_{model,
             optim::Ema{.decay = 0.7, .warmup = true},
             optim::ModelAverage{.rate = 0.2, .min_window = 2, .max_window = 4},
             optim::Lookahead{.alpha = 0.8, .steps = 2},
             rule,
             optim::L1Decay{1e-4},
             optim::L2Decay{1e-3},
             optim::ClipByValue{0.8},
             optim::ClipByNorm{1.0},
             optim::ClipByGlobalNorm{1.1},
             optim::GradientMerge{setup.merge_steps},
             front} {
    configure(opt_);
  }

  void minimize(const Batch& batch) override {
    opt_.minimize(model, batch, [this](const Model& net, const Batch& part) { return loss(net, part); });
  }
  void save_state(StateWriter& writer) const override { opt_.save_state(writer); }
  void load_state(StateReader& reader) override { opt_.load_state(reader); }
  double error() override {
    const optim::AveragedScope scope = setup_.has(optim::Ema::name) ? opt_.template averaged<optim::Ema>()
                                                                    : opt_.template averaged<optim::ModelAverage>();
    return live_error();
  }

 private:
  optim::Optimizer<optim::Ema, optim::ModelAverage, optim::Lookahead, Rule, optim::L1Decay, optim::L2Decay,
                   optim::ClipByValue, optim::ClipByNorm, optim::ClipByGlobalNorm, optim::GradientMerge, Front>
      opt_;
};

using Factory = std::function<std::unique_ptr<Trainer>(const Setup&)>;

template <class Rule>
std::pair<std::string_view, Factory> entry(const Rule& rule) {
  return {Rule::name, [rule](const Setup& setup) -> std::unique_ptr<Trainer> {
            manual_seed(3);
            if (setup.privacy) return std::make_unique<TrainerWith<Rule, optim::Dpsgd>>(setup, rule, *setup.privacy);
            const optim::LossScaler scaler = setup.has(optim::LossScaler::name)
                                                 ? optim::LossScaler{.growth_interval = 2}
                                                 : optim::LossScaler{.initial_scale = 1, .growth = 1};
            return std::make_unique<TrainerWith<Rule, optim::LossScaler>>(setup, rule, scaler);
          }};
}

inline std::vector<std::pair<std::string_view, Factory>> all_rules() {
  return {entry(optim::Sgd{.lr = 0.4}),
          entry(optim::Momentum{.lr = 0.15, .momentum = 0.7, .nesterov = true}),
          entry(optim::Adam{.lr = 0.08, .beta1 = 0.7}),
          entry(optim::AdamW{.lr = 0.08, .beta1 = 0.7}),
          entry(optim::Adamax{.lr = 0.1, .beta1 = 0.7}),
          entry(optim::Adagrad{.lr = 0.25, .initial_accumulator = 0.01}),
          entry(optim::DecayedAdagrad{.lr = 0.04}),
          entry(optim::RmsProp{.lr = 0.02, .momentum = 0.5, .centered = true}),
          entry(optim::Ftrl{.lr = 0.25, .l1 = 1e-4, .l2 = 1e-4}),
          entry(optim::Lamb{.lr = 0.08, .beta1 = 0.7}),
          entry(optim::LarsMomentum{.lr = 0.2, .momentum = 0.5, .trust = 0.25}),
          entry(Lion{.lr = 0.04, .beta1 = 0.5, .beta2 = 0.7})};
}

inline std::vector<std::string_view> all_wrappers() {
  std::vector<std::string_view> all = excludable;
  all.insert(all.end(), {optim::GradientMerge::name, optim::LossScaler::name, "schedule", "group", "recompute"});
  return all;
}

/// Calls `body` for every rule: bare, with each wrapper, and with all of them.
inline void for_each_stack(const std::function<void(const Factory&, const Setup&)>& body) {
  const std::vector<std::string_view> all = all_wrappers();
  std::vector<Setup> setups{{{}}, {all}};
  for (const std::string_view name : all) setups.push_back({{name}});
  for (const auto& [rule, make] : all_rules()) {
    for (const Setup& setup : setups) {
      INFO(rule << " with "
                << (setup.wrappers.size() == 1 ? setup.wrappers[0]
                    : setup.wrappers.empty()   ? "nothing"
                                               : "all"));
      body(make, setup);
    }
  }
}

}  // namespace sampan::test::battery
