// What --checkpoint_dir, --checkpoint_every, --resume, Ctrl-C and SIGTERM do.
#pragma once

#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <sampan/io/checkpoint_folder.hpp>
#include <string>
#include <string_view>
#include <tuple>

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

/// Saves and restores the objects of one run, which must outlive it.
template <class... Objects>
class Checkpoints {
 public:
  explicit Checkpoints(const TrainingFlags& flags, Objects&... objects) : flags_(flags), objects_(objects...) {
    if (!flags.checkpoint_dir.empty()) folder_.emplace(flags.checkpoint_dir);
  }

  /// Resumes if asked to. Returns the number of steps that have been made.
  sampan::Index start() {
    if (!folder_) return 0;
    if (!flags_.resume && folder_->latest()) {
      throw sampan::IoError(flags_.checkpoint_dir +
                            ": it has checkpoints already; pass --resume, or another --checkpoint_dir");
    }
    const sampan::io::ResumeReport report =
        std::apply([&](auto&... each) { return folder_->resume(each...); }, objects_);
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

  /// Saves if that is due. After a signal it saves in any case, and throws Stopped.
  void after_step(sampan::Index step, bool is_last) {
    if (folder_ && (is_last || step % flags_.checkpoint_every == 0)) save(step);
    const int signal = StopSignals::received();
    if (signal == 0) return;
    if (!folder_) folder_.emplace(unused_folder());
    if (saved_step_ != step) save(step);
    throw Stopped{signal, "stopped and saved at step " + std::to_string(step) +
                              "; to go on, run it again with --resume --checkpoint_dir=" + folder_->path().string()};
  }

  /// Saves the step again with its score, by which the folder keeps its best checkpoint.
  void after_evaluation(sampan::Index step, double score) {
    if (folder_) std::apply([&](auto&... each) { folder_->save_scored(step, score, each...); }, objects_);
  }

 private:
  void save(sampan::Index step) {
    std::apply([&](auto&... each) { folder_->save(step, each...); }, objects_);
    saved_step_ = step;
  }

  static std::filesystem::path unused_folder() {
    for (int number = 1;; ++number) {
      std::filesystem::path path = "checkpoints/stopped-" + std::to_string(number);
      if (!exists(path)) return path;
    }
  }

  const TrainingFlags& flags_;
  std::tuple<Objects&...> objects_;
  std::optional<sampan::io::CheckpointFolder> folder_;
  sampan::Index saved_step_ = -1;
};

}  // namespace examples
