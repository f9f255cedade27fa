// The settings of the examples that can train as a job of several processes.
#pragma once

#include <string>

#include "common/training_flags.hpp"

namespace examples {

struct JobFlags : TrainingFlags {
  std::string update_method = "local";
  /// Otherwise, a training run that a launcher has started several times is a mistake.
  bool names_method = false;
  bool async_mode = false;
  bool tolerate_lost_trainers = false;
  bool for_model_ce = false;
  /// Whether `threads` is still the default, which the processes of one machine then share.
  bool shares_threads = false;

  bool is_job() const { return update_method != "local"; }
  bool has_servers() const { return update_method == "pserver"; }
};

}  // namespace examples
