// When a training run saves, and how it resumes and stops, alone or in a job. Link sampan::io.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <optional>
#include <sampan/dist/job_checkpoints.hpp>
#include <string>
#include <utility>

namespace sampan::dist {

/// Options of RunCheckpoints.
struct RunCheckpointOptions {
  /// Without one, only `stop` saves.
  std::filesystem::path folder{};
  /// The steps between checkpoints, for `is_due`.
  Index every = 500;
  /// Where `stop` then makes a folder, `stopped-N`.
  std::filesystem::path fallback_parent = "checkpoints";
  io::CheckpointFolderOptions keep{};
};

/// The checkpoints of one run. The objects are named once, and must outlive it. Every trainer of a job makes the same
/// calls, as with JobCheckpoints.
class RunCheckpoints {
 public:
  /// For one process.
  template <io::Checkpointable... Objects>
  explicit RunCheckpoints(RunCheckpointOptions options, Objects&... objects)
      : RunCheckpoints(nullptr, std::move(options), transfers_of(objects...)) {}

  /// For a job, which must outlive it.
  template <io::Checkpointable... Objects>
  RunCheckpoints(Job& job, RunCheckpointOptions options, Objects&... objects)
      : RunCheckpoints(&job, std::move(options), transfers_of(objects...)) {}

  /// Whether the folder has a checkpoint.
  bool can_resume() const { return folder_ && folder_->latest(); }

  /// Loads the newest checkpoint, if there is one, and saves that step, or step 0. The save finds a full disk early,
  /// and records where a MetricsLog's file stands. In a job, call it after `attach`.
  io::ResumeReport resume();

  /// Whether there is a folder, and `step` is a multiple of `every`.
  bool is_due(Index step) const { return folder_ && step % options_.every == 0; }

  /// Does nothing without a folder. The folder keeps the checkpoint with the best score; NaN counts as none.
  void save(Index step, double score = NAN);

  /// Ends the run early without losing a step: saves unless `step` is saved, in a new folder if there is none, and
  /// leaves the job. Returns the folder.
  std::filesystem::path stop(Index step);

 private:
  struct Transfers {
    std::function<void(JobCheckpoints&, Index, double)> save;
    std::function<io::ResumeReport(JobCheckpoints&)> resume;
  };

  template <class... Objects>
  static Transfers transfers_of(Objects&... objects) {
    return {[&objects...](JobCheckpoints& folder, Index step, double score) {
              folder.save_scored(step, score, objects...);
            },
            [&objects...](JobCheckpoints& folder) { return folder.resume(objects...); }};
  }

  RunCheckpoints(Job* job, RunCheckpointOptions options, Transfers transfers);

  /// The trainers can see different disks, so all take the choice of the one that will write.
  std::filesystem::path unused_folder() const;

  LocalJob alone_;
  Job& job_;
  RunCheckpointOptions options_;
  Transfers transfers_;
  std::optional<JobCheckpoints> folder_;
  Index saved_step_ = -1;
};

}  // namespace sampan::dist

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/dist/impl/run_checkpoints.ipp>
#endif

#include <sampan/core/end_header.inc>
