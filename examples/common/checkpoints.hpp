// What --checkpoint_dir, --checkpoint_every, --resume, Ctrl-C and SIGTERM do.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <sampan/dist/job_checkpoints.hpp>
#include <string>
#include <string_view>

#include "common/stop_signals.hpp"
#include "common/training_flags.hpp"

namespace examples {

/// What a resumed run must share with the saved one, by the names that a message gives them.
struct FixedSettings {
  static constexpr std::string_view checkpoint_name = "settings";

  void save_state(sampan::StateWriter& writer) const {
    for (const auto& [name, value] : values) writer.text(name, value);
  }
  void load_state(sampan::StateReader& reader) const {
    std::string changes;
    for (const auto& [name, value] : values) {
      const std::string saved = reader.text(name);
      if (saved == value) continue;
      changes.append(changes.empty() ? "" : "; ").append(name).append(" was ").append(saved);
      changes.append(", but is now ").append(value);
    }
    if (!changes.empty()) throw sampan::IoError(changes);
  }

  std::map<std::string, std::string> values;
};

/// Saves and restores the objects of one run, which must outlive it. Every trainer of a job makes the same calls.
class Checkpoints {
 public:
  template <class... Objects>
  Checkpoints(const TrainingFlags& flags, sampan::dist::Job& job, Objects&... objects)
      : flags_(flags),
        job_(job),
        save_([&objects...](Folder& folder, sampan::Index step, double score) {
          folder.save_scored(step, score, objects...);
        }),
        resume_([&objects...](Folder& folder) { return folder.resume(objects...); }) {
    if (!flags.checkpoint_dir.empty()) folder_.emplace(job, flags.checkpoint_dir);
  }

  /// Resumes if asked to. Returns the number of steps that have been made.
  sampan::Index start() {
    if (!folder_) return 0;
    if (!flags_.resume && folder_->latest()) {
      throw sampan::IoError(flags_.checkpoint_dir +
                            ": it has checkpoints already; pass --resume, or another --checkpoint_dir");
    }
    const sampan::io::ResumeReport report = resume_(*folder_);
    for (const std::string& damage : report.damaged) std::cerr << "passed over " << damage << '\n';
    if (report.loaded) {
      std::cout << "resuming from " << report.loaded->path.string() << std::endl;
    } else if (flags_.resume) {
      std::cout << "there is no checkpoint in " << flags_.checkpoint_dir << "; starting afresh" << std::endl;
    }
    const sampan::Index step = report.loaded ? report.loaded->step : 0;
    // Also after a resume: it records where the metrics file stands, and finds a full disk early.
    save(step);
    return step;
  }

  bool is_due(sampan::Index step) const { return folder_ && step % flags_.checkpoint_every == 0; }

  /// If there is a folder. That keeps the checkpoint with the best score.
  void save(sampan::Index step, double score = NAN) {
    if (!folder_) return;
    save_(*folder_, step, score);
    saved_step_ = step;
  }

  /// Saves, in a new folder if there is none, leaves the job, and throws Stopped.
  [[noreturn]] void stop(sampan::Index step, int signal) {
    if (!folder_) folder_.emplace(job_, unused_folder());
    if (job_.sum(saved_step_ != step ? 1 : 0) > 0) save(step);
    job_.finish();
    throw Stopped{signal, "stopped and saved at step " + std::to_string(step) +
                              "; to go on, run it again with --resume --checkpoint_dir=" + folder_->path().string()};
  }

 private:
  using Folder = sampan::dist::JobCheckpoints;

  /// The choice of the trainer that will write to it.
  std::filesystem::path unused_folder() const {
    std::string path;
    for (int number = 1; path.empty() || std::filesystem::exists(path); ++number) {
      path = "checkpoints/stopped-" + std::to_string(number);
    }
    const sampan::dist::Job::Gathered choices = job_.all_gather(path);
    return std::ranges::find_if(choices, [](const auto& choice) { return choice.has_value(); })->value_or(path);
  }

  const TrainingFlags& flags_;
  sampan::dist::Job& job_;
  std::function<void(Folder&, sampan::Index, double)> save_;
  std::function<sampan::io::ResumeReport(Folder&)> resume_;
  std::optional<Folder> folder_;
  sampan::Index saved_step_ = -1;
};

}  // namespace examples
