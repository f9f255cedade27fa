// The steps of an example that trains in one process, with its log, its checkpoints and its progress bar.
#pragma once

#include <algorithm>
#include <sampan/io/logs/metrics_log.hpp>
#include <sampan/io/logs/progress_bar.hpp>
#include <string>

#include "common/checkpoints.hpp"

namespace examples {

/// Goes from `step` to `planned_steps`, or to --iterations, and returns the step that it reaches. Each calls
/// `loss_of(x, y)` on a batch and then, if that is finite, `minimize(loss, steps before it)`.
template <class Loader, class LossOf, class Minimize>
sampan::Index train_steps(const TrainingFlags& flags, sampan::Index step, sampan::Index planned_steps, Loader& loader,
                          sampan::dist::RunCheckpoints& checkpoints, sampan::io::MetricsLog& log, const LossOf& loss_of,
                          const Minimize& minimize) {
  const sampan::Index last_step = std::min(planned_steps, flags.iterations.value_or(planned_steps));
  const sampan::Index epochs = (planned_steps + loader.size() - 1) / loader.size();
  while (step < last_step) {
    const sampan::Index epoch = loader.epoch();
    sampan::io::ProgressBar bar("epoch " + std::to_string(epoch + 1) + "/" + std::to_string(epochs),
                                std::min(loader.size() - loader.state().batch, last_step - step));
    for (const auto& [x, y] : loader) {
      const auto loss = loss_of(x, y);
      const float value = loss.item();
      log.step(step + 1, epoch, value);
      minimize(loss, step++);
      bar.step(y.dims()[0], value);
      if (step == last_step || checkpoints.is_due(step)) checkpoints.save(step);
      if (const int signal = sampan::io::StopSignals::received()) stop_run(checkpoints, step, signal);
      if (step == last_step) break;
    }
  }
  return step;
}

}  // namespace examples
