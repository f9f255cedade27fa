#include "support/job_cases.hpp"

#include <sampan/dist/pserver.hpp>
#include <sampan/nn/cross_entropy.hpp>
#include <sampan/ops/activations.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/math.hpp>

namespace sampan::test {
namespace {

template <class... Policies>
class TypedJobOptimizer final : public JobOptimizer {
 public:
  explicit TypedJobOptimizer(JobNet& net, const Policies&... policies) : net_(net), optimizer_(net, policies...) {}

  void attach_to(dist::Job& job) override { job.attach(net_, optimizer_); }
  void minimize(const Loss<double>& loss) override { optimizer_.minimize(loss); }
  void backward(const Loss<double>& loss) override { optimizer_.backward(loss); }
  void step() override { optimizer_.step(); }
  void set_schedule(std::function<double(std::int64_t)> schedule) override {
    optimizer_.set_schedule(std::move(schedule));
  }
  void set_group(std::string_view pattern, const optim::Group& group) override { optimizer_.set_group(pattern, group); }
  std::int64_t steps() const override { return optimizer_.steps(); }
  double loss_scale() const override { return optimizer_.loss_scale(); }
  const std::shared_ptr<detail::OptimizerEngine>& engine() const override {
    return detail::OptimizerAccess::engine(optimizer_);
  }
  void save_state(StateWriter& writer) const override { optimizer_.save_state(writer); }
  void load_state(StateReader& reader) override { optimizer_.load_state(reader); }

 private:
  JobNet& net_;
  optim::Optimizer<Policies...> optimizer_;
};

template <class... Policies>
PolicyCase case_for(const char* name, const Policies&... policies) {
  return {name, [=](JobNet& net) { return std::make_unique<TypedJobOptimizer<Policies...>>(net, policies...); },
          [=](const dist::ServerSettings& settings) {
            detail::pserver::serve_over<double>(*detail::pserver::listen_for_trainers(settings), settings, policies...);
          }};
}

}  // namespace

Loss<double> job_loss(const JobNet& net, Index first, Index count) {
  auto features = Tensor<Shape<dyn, 260>, double>::zeros({count, 260});
  auto ids = Tensor<Shape<dyn>, std::int64_t>::zeros({count});
  auto labels = Tensor<Shape<dyn>, std::int64_t>::zeros({count});
  double* const values = features.mutable_data();
  const detail::RandomStream stream({.seed = 7});
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < 260; ++j) {
      values[i * 260 + j] = detail::unit_interval(stream.block(first + i, j / 4).words[j % 4]) - 0.5;
    }
    // Few ids, spread over the table, so that they repeat within a batch and between trainers.
    const std::int64_t id = stream.block(first + i, 100).words[0] % 12;
    ids.mutable_data()[i] = id * (JobNet::table_rows / 12);
    labels.mutable_data()[i] = id % 3;
  }
  return cross_entropy(net.out(tanh(net.hidden(features) + net.table(ids))), labels);
}

std::vector<double> job_weights(const JobNet& net) {
  std::vector<double> values;
  for (const detail::StateEntry& entry : detail::collect_state(net)) {
    const detail::Array host = entry.array.copied_to(Cpu::memory());
    values.insert(values.end(), host.data<double>(), host.data<double>() + host.size());
  }
  return values;
}

const std::vector<PolicyCase>& policy_cases() {
  static const std::vector<PolicyCase> cases = [] {
    std::vector<PolicyCase> all;
    for_each_policy_list(
        [&](const char* name, const auto&... policies) { all.push_back(case_for(name, policies...)); });
    return all;
  }();
  return cases;
}

const PolicyCase& policy_case(std::string_view name) {
  for (const PolicyCase& each : policy_cases()) {
    if (each.name == name) return each;
  }
  detail::fail<ValueError>("there is no policy case named '", name, "'");
}

std::unique_ptr<dist::Job> server_job(const dist::ServerSettings& settings) {
  return std::make_unique<dist::ServerJob>(settings);
}

void serve_clipped_momentum(const dist::ServerSettings& settings) {
  dist::serve(settings, optim::ClipByGlobalNorm{1}, optim::Momentum{.lr = 0.1});
}

}  // namespace sampan::test
