// The training loop, for any device.
#pragma once

#include <zlib.h>

#include <cmath>
#include <iostream>
#include <optional>
#include <sampan/dist/replicas.hpp>
#include <sampan/models/matcher.hpp>
#include <sampan/optim/optimizer.hpp>
#include <string>
#include <variant>
#include <vector>

#include "common/checkpoints.hpp"
#include "common/metrics_log.hpp"
#include "common/order.hpp"
#include "simnet/flags.hpp"
#include "simnet/test_set.hpp"

namespace simnet {

/// The optimizer that the config names, so that the loop is compiled once.
struct ChosenOptimizer {
  using Choice = std::variant<optim::Optimizer<optim::Sgd>, optim::Optimizer<optim::Adam>>;
  static constexpr std::string_view checkpoint_name = "optimizer";

  ChosenOptimizer(auto& net, const std::variant<optim::Sgd, optim::Adam>& rule)
      : choice(std::visit(
            [&](const auto& policy) {
              return Choice(optim::Optimizer{net, policy});
            },
            rule)) {}

  float minimize(auto& net, const auto& batch, const auto& loss_of) {
    return std::visit([&](auto& opt) { return opt.minimize(net, batch, loss_of).item(); }, choice);
  }
  void save_state(StateWriter& writer) const {
    std::visit([&](const auto& opt) { opt.save_state(writer); }, choice);
  }
  void load_state(StateReader& reader) {
    std::visit([&](auto& opt) { opt.load_state(reader); }, choice);
  }

  Choice choice;
};

/// The mean loss of the epoch so far.
struct EpochLoss {
  void save_state(StateWriter& writer) const {
    writer.real("total", total);
    writer.real("samples", samples);
  }
  void load_state(StateReader& reader) {
    reader.on_commit([this, saved = EpochLoss{reader.real("total"), reader.real("samples")}] { *this = saved; });
  }

  double total = 0;
  double samples = 0;
};

template <class Device>
class Training {
 public:
  Training(const Flags& flags, const models::AnyQConfig& config, const std::vector<Device>& devices)
      : flags_(flags), config_(config), matcher_(fresh_matcher(config)), replicas_(matcher_.net, devices) {
    if (config.test_file.empty() || !exists(config.test_file)) {
      std::cout << "there is no test file " << config.test_file << ", so no metrics are printed" << std::endl;
    } else {
      test_set_.emplace(config, matcher_.vocabulary);
    }
  }

  void run() {
    const data::LoaderOptions options{.workers = flags_.workers};
    if (config_.stream_buffer > 0) {
      const data::StreamSampler sampler{config_.batch_size,
                                        {.shuffle_buffer = config_.shuffle ? config_.stream_buffer : 1}};
      train(data::DataLoader{text::PairStream(config_.train_file, matcher_.vocabulary, config_.train_options()),
                             sampler, options});
    } else {
      const text::PairDataset samples(config_.train_file, matcher_.vocabulary, config_.train_options());
      train(data::DataLoader{
          samples, data::BatchSampler{examples::Order{samples.size(), config_.shuffle}, config_.batch_size}, options});
    }
  }

 private:
  static models::Matcher<Device> fresh_matcher(const models::AnyQConfig& config) {
    text::Vocabulary vocabulary = config.make_vocabulary();
    models::SimNetOptions options = config.net;
    options.vocabulary_size = vocabulary.size();
    return {models::SimNet<Device>(options), std::move(vocabulary)};
  }

  /// The batch stays on the host: each replica takes its share to its own device.
  float step_on(const models::PairBatch<>& batch) {
    return opt_.minimize(replicas_, batch,
                         [&](const models::SimNet<Device>& net, const models::PairBatch<Device>& share) {
                           return config_.in_batch_negatives ? config_.loss.with_batch_negatives(net, share, batch)
                                                             : config_.loss(net, share);
                         });
  }

  examples::FixedSettings fixed_settings() const {
    const auto extended = [](uLong checksum, std::string_view bytes) {
      return ::crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    };
    uLong checksum = extended(0, matcher_.vocabulary.to_json());
    for (auto lines = io::TextLines(config_.train_file).open(); const auto line = lines.next();) {
      checksum = extended(checksum, *line + '\n');
    }
    const std::string loss = config_.loss.pairwise == models::PairwiseLoss::hinge ? "hinge" : "log";
    return {{{"the checksum of the training data and the vocabulary", std::to_string(checksum)},
             {"the pairwise loss", loss + (config_.in_batch_negatives ? " with in-batch negatives" : "")}}};
  }

  std::filesystem::path model_file(Index epoch) const {
    return config_.model_folder / std::to_string(epoch) / matcher_.file_name;
  }

  /// Returns the AUC, which may be NaN.
  double save_and_test(Index epoch, Index step) {
    matcher_.save(model_file(epoch));
    const double auc = test_set_ ? test_set_->report(test_set_->predict(matcher_.net)) : NAN;
    if (!std::isnan(auc)) log_.evaluation(step, "auc", auc);
    return auc;
  }

  template <class Loader>
  void train(Loader loader) {
    report_skipped(config_.train_file, loader.dataset().skipped());
    report_unknown(config_.train_file, config_.train_options(), matcher_.vocabulary);
    // Opened and dropped: a path that cannot be written should fail before the training, not after it.
    static_cast<void>(io::AtomicFile(model_file(0)));
    std::cout << loader.dataset().size() << " training samples, " << matcher_.vocabulary.size() << " ids; training on "
              << Device{}.memory().name() << " with " << replicas_.size() << " replica(s)" << std::endl;
    examples::FixedSettings settings = fixed_settings();
    EpochLoss mean;
    examples::Checkpoints checkpoints(flags_, settings, matcher_.net, opt_, loader, log_, mean);
    const examples::StopSignals stop_signals;
    const Index last_step = std::min(config_.epochs * loader.size(), flags_.iterations.value_or(INT64_MAX));
    Index step = checkpoints.start();
    if (step >= last_step) save_and_test(std::max<Index>(step - 1, 0) / loader.size(), step);
    while (step < last_step) {
      for (const auto& batch : loader) {
        const Index epoch = loader.epoch();
        const float loss = step_on(batch);
        log_.step(++step, epoch, loss);
        mean.total += loss * static_cast<double>(batch.size());
        mean.samples += static_cast<double>(batch.size());
        const bool ends_epoch = step % loader.size() == 0;
        if (ends_epoch || step == last_step || step % 100 == 0) {
          std::cout << "epoch " << epoch << ", step " << step << ": mean loss " << mean.total / mean.samples << " over "
                    << static_cast<Index>(mean.samples) << " samples" << std::endl;
        }
        // Before the checkpoint, or a run that is killed in between would never save this epoch's model.
        const double auc = ends_epoch || step == last_step ? save_and_test(epoch, step) : NAN;
        if (ends_epoch) mean = {};
        checkpoints.after_step(step, step == last_step);
        if (!std::isnan(auc)) checkpoints.after_evaluation(step, auc);
        if (step == last_step) break;
      }
    }
    std::cout << "the last model is " << model_file(std::max<Index>(step - 1, 0) / loader.size()) << '\n';
  }

  const Flags& flags_;
  const models::AnyQConfig& config_;
  models::Matcher<Device> matcher_;
  dist::Replicas<models::SimNet<Device>&, Device> replicas_;
  ChosenOptimizer opt_{matcher_.net, config_.optimizer};
  examples::MetricsLog log_{flags_.metrics_file};
  std::optional<TestSet> test_set_;
};

}  // namespace simnet
