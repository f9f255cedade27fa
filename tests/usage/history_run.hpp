// Running a history with the library, and comparing each event's result with the reference's.
#pragma once

#include <cmath>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <sampan/dist/job_checkpoints.hpp>
#include <sampan/dist/replicas.hpp>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/weights/weights.hpp>
#include <sampan/sampan.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "usage/history_job.hpp"
#include "usage/history_reference.hpp"

namespace sampan::test::history {

struct Model {
  template <class S>
  static Tensor<S> first(Part part) {
    const Numbers values = first_weights()[part];
    return Tensor<S>(std::vector<float>(values.begin(), values.end()));
  }

  Parameter<Shape<2>> weight{first<Shape<2>>(Part::weight)};
  Parameter<Shape<4, 2>> table{first<Shape<4, 2>>(Part::table)};
  Parameter<Shape<1>> bias{first<Shape<1>>(Part::bias)};
  Buffer<Shape<1>> offset{first<Shape<1>>(Part::offset)};
  SAMPAN_MEMBERS(weight, table, bias, offset)
};

using Loader = data::DataLoader<std::vector<Sample>, data::BatchSampler<data::Distributed<data::Shuffle>>>;

struct StepLoss {
  auto operator()(const Model& model, const Loader::BatchType& share) const {
    const auto& [x, rows, y] = share;
    auto error = model.offset - y;
    if ((event.terms & weight_term) != 0) error = error + sum<1>(x * model.weight);
    if ((event.terms & row_term) != 0) error = error + sum<1>(x * embedding(rows, model.table));
    if ((event.terms & table_term) != 0) error = error + sum(model.table) * 0.125;
    if ((event.terms & bias_term) != 0) error = error + model.bias;
    // Only one replica of one trainer meets the fault.
    const bool is_spoilt = is_first_trainer && share.position(0) == 0;
    if (event.fault == Fault::loss && is_spoilt) error = error * std::numeric_limits<double>::quiet_NaN();
    if (event.fault == Fault::gradient) error = error + (is_spoilt ? sqrt(model.bias * 0) : model.bias * 0);
    return mean_loss(error * error);
  }

  const Event& event;
  bool is_first_trainer;
};

using AdamWList =
    optim::Optimizer<optim::GradientMerge, optim::ClipByGlobalNorm, optim::AdamW, optim::Lookahead, optim::Ema>;
using MomentumList = optim::Optimizer<optim::Momentum, optim::Lookahead, optim::ModelAverage>;
using ScaledList = optim::Optimizer<optim::LossScaler, optim::GradientMerge, optim::Sgd, optim::Ema>;
using AnyList = std::variant<AdamWList, MomentumList, ScaledList>;

inline AnyList optimizer_for(Model& model, const Setup& setup, double lr) {
  using namespace fixed;
  const optim::GradientMerge merge{setup.merge_steps};
  const optim::Lookahead lookahead{alpha, setup.lookahead_steps};
  const optim::Ema ema{ema_decay, setup.warmup};
  if (setup.list == List::adamw) {
    return AdamWList(model, merge, {max_norm}, {lr, beta1, beta2, epsilon, weight_decay, setup.lazy}, lookahead, ema);
  }
  if (setup.list == List::scaled) {
    return ScaledList(model, {.initial_scale = initial_scale, .growth_interval = growth_interval}, merge, {lr}, ema);
  }
  MomentumList scheduled(model, {lr, momentum, false, weight_decay}, lookahead, {window_rate, min_window, max_window});
  scheduled.set_schedule(&schedule);
  return scheduled;
}

/// One trainer, from a Kind::start to the next. It throws a std::logic_error where it departs from the reference.
class Trainer {
 public:
  Trainer(dist::Job& job, const Setup& setup, const Expected& start, std::filesystem::path folder)
      : job_(job),
        is_job_(setup.is_job),
        folder_(std::move(folder)),
        averager_(setup.list == List::momentum ? optim::ModelAverage::name : optim::Ema::name),
        replicas_(model_, start.event.replicas),
        optimizer_(optimizer_for(model_, setup, start.stated_lr)),
        loader_(samples_of(setup),
                {data::Distributed{data::Shuffle{setup.samples}, job.shard(setup.seed)}, step_samples / job.size()},
                {.seed = job.rank()}) {
    for (const Event& group : start.groups) set_group(group);
    std::visit([&](auto& opt) { job.attach(model_, opt); }, optimizer_);
  }

  /// `number` counts the events of the whole history.
  void play(const Expected& expected, Index number) {
    samples_.clear();
    std::string refusal;
    try {
      apply(expected, number);
    } catch (const Error& error) {
      refusal = error.what();
    }
    if (expected.refusal.empty() ? !refusal.empty() : refusal.find(expected.refusal) == std::string::npos) {
      depart("the error", refusal.empty() ? "none" : refusal, expected.refusal.empty() ? "none" : expected.refusal);
    }
    Numbers own;
    for (Index i = job_.rank(); i < std::ssize(expected.samples); i += job_.size()) {
      own.push_back(static_cast<double>(expected.samples[static_cast<std::size_t>(i)]));
    }
    compare("the samples", samples_, own);
    compare_weights("", expected.weights);
    const auto counts = [&](const auto& opt) {
      return Numbers{static_cast<double>(opt.steps()), opt.lr(), opt.loss_scale(),
                     static_cast<double>(loader_.epoch())};
    };
    compare(
        "the steps, rate, loss scale and epoch", std::visit(counts, optimizer_),
        {static_cast<double>(expected.steps), expected.lr, expected.loss_scale, static_cast<double>(expected.epoch)});
  }

 private:
  void apply(const Expected& expected, Index number) {
    const Event& event = expected.event;
    switch (event.kind) {
      case Kind::step:
        return step(event);
      case Kind::flush:
        return std::visit([](auto& opt) { opt.flush(); }, optimizer_);
      case Kind::set_lr:
        return std::visit([&](auto& opt) { opt.set_lr(fixed::rates[0] * event.value); }, optimizer_);
      case Kind::freeze:
      case Kind::thaw:
        return for_each_parameter(model_, [&](const std::string& name, auto& parameter) {
          if (name == part_names[event.part]) parameter.set_frozen(event.kind == Kind::freeze);
        });
      case Kind::write:
        return write(event);
      case Kind::save_weights:
        return save_weights();
      case Kind::load_weights:
        io::load_weights(folder_ / "weights.safetensors", model_);
        return;
      case Kind::group:
        return set_group(event);
      case Kind::averaged: {
        const auto scope = std::visit([](auto& opt) { return opt.averaged(); }, optimizer_);
        compare_weights("the averaged ", expected.averages);
        if (event.inside == Inside::step) step({});
        if (event.inside == Inside::save) save(number);
        if (event.inside == Inside::save_weights) save_weights();
        return;
      }
      case Kind::rewind:
        return loader_.rewind();
      case Kind::loop:
        for (const auto& batch : loader_) note_samples(batch);
        return;
      case Kind::save:
        return save(number);
      case Kind::load:
      case Kind::start:
        if (number > 0) load();
        return;
    }
  }

  void step(const Event& event) {
    const Loader::BatchType batch = *loader_.continue_epoch().begin();
    note_samples(batch);
    const StepLoss loss_of{event, job_.rank() == 0 && batch.size() > batch.fillers()};
    const auto step_of = [&](auto& opt) {
      if (event.by_backward) {
        opt.backward(loss_of(model_, batch.real()));
        opt.step();
      } else {
        opt.minimize(replicas_, batch, loss_of);
      }
    };
    std::visit(step_of, optimizer_);
  }

  void note_samples(const Loader::BatchType& batch) {
    const Loader::BatchType real = batch.real();
    for (const Index sample : real.indices()) samples_.push_back(static_cast<double>(sample));
  }

  void write(const Event& event) {
    const auto fill = [&](const std::string& name, auto& tensor) {
      if (name == part_names[event.part]) tensor.fill(static_cast<float>(event.value));
    };
    for_each_parameter(model_, fill);
    for_each_buffer(model_, fill);
  }

  void set_group(const Event& event) {
    optim::Group group;
    if (event.change == Change::lr_factor) group.lr_factor = event.value;
    if (event.change == Change::no_decay) group.weight_decay = 0;
    if (event.change == Change::no_average) group.exclude = {averager_};
    if (event.change == Change::no_lookahead) group.exclude = {optim::Lookahead::name};
    if (event.change == Change::no_clip) group.exclude = {optim::ClipByGlobalNorm::name};
    std::visit([&](auto& opt) { opt.set_group(std::string_view(part_names[event.part]), group); }, optimizer_);
  }

  void save_weights() {
    job_.barrier();
    if (job_.rank() == 0) io::save_weights(folder_ / "weights.safetensors", model_);
    job_.barrier();
  }

  void save(Index number) {
    const auto save_with = [&](const auto& opt) {
      if (!is_job_) return io::save_checkpoint(folder_ / "run.safetensors", replicas_, opt, loader_);
      checkpoints().save(number, replicas_, opt, loader_);
    };
    std::visit(save_with, optimizer_);
  }

  void load() {
    const auto load_with = [&](auto& opt) {
      if (!is_job_) return io::load_checkpoint(folder_ / "run.safetensors", replicas_, opt, loader_);
      checkpoints().resume(replicas_, opt, loader_);
    };
    std::visit(load_with, optimizer_);
  }

  dist::JobCheckpoints& checkpoints() {
    if (!checkpoints_) checkpoints_.emplace(job_, folder_ / "run", io::CheckpointFolderOptions{.keep_last = 1});
    return *checkpoints_;
  }

  void compare_weights(const char* which, const Weights& expected) const {
    const std::array found{model_.weight.data(), model_.table.data(), model_.bias.data(), model_.offset.data()};
    for (std::size_t part = 0; part < found.size(); ++part) {
      compare(std::string(which) + part_names[part], {found[part], found[part] + part_sizes[part]}, expected[part]);
    }
  }

  static void compare(const std::string& what, const Numbers& found, const Numbers& expected) {
    const auto is_close = [](double a, double b) { return std::abs(a - b) <= 1e-4 * (1 + std::abs(b)); };
    if (std::ranges::equal(found, expected, is_close)) return;
    const auto listed = [](const Numbers& numbers) {
      std::ostringstream out;
      for (const double number : numbers) out << number << ' ';
      return out.str();
    };
    depart(what, listed(found), listed(expected));
  }

  [[noreturn]] static void depart(const std::string& what, const std::string& found, const std::string& expected) {
    throw std::logic_error(what + "\n  found:    " + found + "\n  expected: " + expected);
  }

  dist::Job& job_;
  bool is_job_;
  std::filesystem::path folder_;
  std::string_view averager_;
  Model model_;
  dist::Replicas<Model&> replicas_;
  AnyList optimizer_;
  Loader loader_;
  std::optional<dist::JobCheckpoints> checkpoints_;
  Numbers samples_;  ///< that the loader has handed out in this event
};

/// How the library departs from the reference; empty if it does not. It uses `folder` for its files.
inline std::string departure_in(const History& whole, const std::filesystem::path& folder) {
  if (whole.setup.is_job) std::filesystem::remove_all(folder / "run");
  const std::vector<Expected> script = Reference::script_of(whole);
  for (std::size_t first = 0; first < script.size();) {
    std::size_t end = first + 1;
    while (end < script.size() && script[end].event.kind != Kind::start) ++end;
    const Index trainers = script[first].event.trainers;
    std::vector<std::string> departures(static_cast<std::size_t>(trainers));
    const auto train = [&](const std::function<std::unique_ptr<dist::Job>()>& join, Index rank) {
      std::size_t number = first;
      try {
        const std::unique_ptr<dist::Job> job = join();
        Trainer trainer(*job, whole.setup, script[first], folder);
        for (; number < end; ++number) trainer.play(script[number], static_cast<Index>(number));
        job->finish();
      } catch (const std::exception& error) {
        std::ostringstream out;
        out << "trainer " << rank << ", at `" << script[std::min(number, end - 1)].event << "`: " << error.what()
            << '\n';
        departures[static_cast<std::size_t>(rank)] = out.str();
      }
    };
    if (trainers == 1) {
      train([] { return std::make_unique<dist::LocalJob>(); }, 0);
    } else {
      ThreadJob::run(trainers, [&](ThreadJob& threads) {
        train([&] { return std::make_unique<CollectiveThreadJob>(threads); }, threads.rank());
      });
    }
    std::string all;
    for (const std::string& departure : departures) all += departure;
    if (!all.empty()) return all;
    first = end;
  }
  return {};
}

}  // namespace sampan::test::history
