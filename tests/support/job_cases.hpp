// One small model, its data and many policy lists, which the tests of every kind of job share. The lists are slow to
// compile, so job_cases.cpp does that once, behind an interface without their types.
#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <sampan/data/batch.hpp>
#include <sampan/dist/job.hpp>
#include <sampan/dist/pserver/transport.hpp>
#include <sampan/nn/embedding.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/optim/adagrad.hpp>
#include <sampan/optim/adam.hpp>
#include <sampan/optim/averagers.hpp>
#include <sampan/optim/clip.hpp>
#include <sampan/optim/decay.hpp>
#include <sampan/optim/ftrl.hpp>
#include <sampan/optim/layerwise.hpp>
#include <sampan/optim/sgd.hpp>
#include <sampan/optim/step_control.hpp>
#include <string>
#include <vector>

namespace sampan::test {

/// Calls `visit(name, policies...)` for every rule, and then for lists that check, take norms, merge and average.
template <class Visit>
void for_each_policy_list(const Visit& visit) {
  using namespace optim;
  visit("sgd", Sgd{.lr = 0.1});
  visit("momentum", Momentum{.lr = 0.1});
  visit("adagrad", Adagrad{.lr = 0.01});
  visit("decayed_adagrad", DecayedAdagrad{.lr = 0.01});
  visit("rms_prop", RmsProp{.lr = 0.01});
  visit("adam", Adam{.lr = 0.01});
  visit("adam_w", AdamW{.lr = 0.01});
  visit("adamax", Adamax{.lr = 0.01});
  visit("lamb", Lamb{.lr = 0.01});
  visit("lars_momentum", LarsMomentum{.lr = 1});
  visit("ftrl", Ftrl{.lr = 0.01});
  visit("scaled", LossScaler{.growth_interval = 2}, ClipByGlobalNorm{0.05}, ClipByNorm{0.02}, Momentum{.lr = 0.5},
        Ema{.decay = 0.5});
  visit("merged", GradientMerge{.steps = 2}, L2Decay{0.01}, Sgd{.lr = 0.1});
}

/// In double, so that a wrong weight cannot pass for rounding. Two servers slice both `table` and `hidden.weight`.
struct JobNet {
  static constexpr Index table_rows = 300;
  nn::Embedding<table_rows, 64, Cpu, double> table;
  nn::Linear<260, 64, Cpu, double> hidden;
  nn::Linear<64, 3, Cpu, double> out;
  SAMPAN_MEMBERS(table, hidden, out)
};

/// The loss on samples `first` to `first + count` of an endless seeded data set, with the weight `count`.
Loss<double> job_loss(const JobNet& net, Index first, Index count);

/// Every parameter's values, one after another. They can lie on servers.
std::vector<double> job_weights(const JobNet& net);

/// Infinite if the sizes differ or a value is NaN.
inline double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  double largest = a.size() == b.size() ? 0 : INFINITY;
  for (std::size_t i = 0; i < a.size() && i < b.size(); ++i) {
    largest = std::isnan(a[i] - b[i]) ? INFINITY : std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

/// An optim::Optimizer over a JobNet.
struct JobOptimizer {
  static constexpr std::string_view checkpoint_name = "optimizer";

  virtual ~JobOptimizer() = default;
  virtual void attach_to(dist::Job& job) = 0;
  virtual void minimize(const Loss<double>& loss) = 0;
  virtual void backward(const Loss<double>& loss) = 0;
  virtual void step() = 0;
  virtual void set_schedule(std::function<double(std::int64_t)> schedule) = 0;
  virtual void set_group(std::string_view pattern, const optim::Group& group) = 0;
  virtual std::int64_t steps() const = 0;
  virtual double loss_scale() const = 0;
  virtual const std::shared_ptr<detail::OptimizerEngine>& engine() const = 0;
  virtual void save_state(StateWriter& writer) const = 0;
  virtual void load_state(StateReader& reader) = 0;
};

struct PolicyCase {
  std::string name;
  std::function<std::unique_ptr<JobOptimizer>(JobNet&)> optimizer_for;
  /// As dist::serve, for parameters in double.
  std::function<void(const dist::ServerSettings&)> serve;
};

/// In the order of for_each_policy_list.
const std::vector<PolicyCase>& policy_cases();
const PolicyCase& policy_case(std::string_view name);

// For sources that are to see no Asio.

/// A dist::ServerJob.
std::unique_ptr<dist::Job> server_job(const dist::ServerSettings& settings);
/// dist::serve with `optim::ClipByGlobalNorm{1}` and `optim::Momentum{.lr = 0.1}`.
void serve_clipped_momentum(const dist::ServerSettings& settings);

}  // namespace sampan::test
