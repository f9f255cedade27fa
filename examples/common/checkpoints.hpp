// What --checkpoint_dir, --checkpoint_every, --resume, Ctrl-C and SIGTERM do.
#pragma once

#include <filesystem>
#include <iostream>
#include <sampan/dist/run_checkpoints.hpp>
#include <sampan/io/checkpoint/fixed_settings.hpp>
#include <sampan/io/checkpoint/stop_signals.hpp>
#include <string>

#include "common/training_flags.hpp"

namespace examples {

inline sampan::dist::RunCheckpointOptions checkpoint_options(const TrainingFlags& flags) {
  return {.folder = flags.checkpoint_dir, .every = flags.checkpoint_every, .keep = {.mode = sampan::ScoreMode::max}};
}

/// Resumes if asked to. Returns the number of steps that have been made.
inline sampan::Index start_run(const TrainingFlags& flags, sampan::dist::RunCheckpoints& checkpoints) {
  if (!flags.resume && checkpoints.can_resume()) {
    throw sampan::IoError(flags.checkpoint_dir +
                          ": it has checkpoints already; pass --resume, or another --checkpoint_dir");
  }
  const sampan::io::ResumeReport report = checkpoints.resume();
  for (const std::string& damage : report.damaged) std::cerr << "passed over " << damage << '\n';
  if (report.loaded) {
    std::cout << "resuming from " << report.loaded->path.string() << std::endl;
  } else if (flags.resume) {
    std::cout << "there is no checkpoint in " << flags.checkpoint_dir << "; starting afresh" << std::endl;
  }
  return report.loaded ? report.loaded->step : 0;
}

/// Saves, and throws Stopped.
[[noreturn]] inline void stop_run(sampan::dist::RunCheckpoints& checkpoints, sampan::Index step, int signal) {
  const std::filesystem::path folder = checkpoints.stop(step);
  throw Stopped{signal, "stopped and saved at step " + std::to_string(step) +
                            "; to go on, run it again with --resume --checkpoint_dir=" + folder.string()};
}

}  // namespace examples
