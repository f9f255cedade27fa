// The checkpoints of one run: numbered by step, thinned out as they come, and resumed from.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/core/score_mode.hpp>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/checkpoint/list.hpp>
#include <sampan/io/files/file_lock.hpp>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace sampan::detail::checkpoint {
class JobFolder;
}

namespace sampan::io {

/// Options of a CheckpointFolder.
struct CheckpointFolderOptions {
  int keep_last = 3;
  /// Of those that have a score, besides the last ones.
  int keep_best = 1;
  /// The older spelling of `mode`.
  std::optional<bool> lower_is_better = std::nullopt;
  /// Refuses to save among the checkpoints of an earlier run that was not resumed, since the two would be mixed.
  bool require_resume = true;
  /// Which scores are the best. Unstated, `keep_best` of the highest and of the lowest are kept.
  std::optional<ScoreMode> mode = std::nullopt;
};

/// What a resume has loaded, and what it has passed over.
struct ResumeReport {
  /// Empty if the folder had none.
  std::optional<CheckpointInfo> loaded = std::nullopt;
  /// A message for each newer file that was damaged, and has been renamed to end in ".damaged".
  std::vector<std::string> damaged{};
};

/// Holds a lock on the folder while it lives, so a second run is refused. The lock ends with its process. It needs a
/// file system that has locks. A checkpoint that you make read-only is never removed.
class CheckpointFolder {
 public:
  /// Creates the folder if need be, and removes what killed saves have left in it.
  explicit CheckpointFolder(std::filesystem::path path, const CheckpointFolderOptions& options = {});

  const std::filesystem::path& path() const { return path_; }

  /// Saves as save_checkpoint does, and then removes the checkpoints that are no longer to be kept. Steps must not go
  /// down. Saving a step again replaces its file, and keeps its score. Weights that are not finite are refused
  /// with a ValueError, if they are finite in a checkpoint of the folder.
  template <Checkpointable... Objects>
  std::filesystem::path save(std::int64_t step, const Objects&... objects) {
    return save_snapshot(step, std::nullopt, Snapshot(detail::checkpoint::objects_for<StateWriter>(objects...)));
  }

  /// The same, with a score for `keep_best`. NaN counts as none.
  template <Checkpointable... Objects>
  std::filesystem::path save_scored(std::int64_t step, double score, const Objects&... objects) {
    return save_snapshot(step, score, Snapshot(detail::checkpoint::objects_for<StateWriter>(objects...)));
  }

  /// Loads the newest checkpoint that is not damaged, if there is any checkpoint. It throws, and changes nothing, if
  /// that one does not fit or is from a newer release, or if all are damaged.
  template <Checkpointable... Objects>
  ResumeReport resume(Objects&&... objects) {
    return resume_objects(detail::checkpoint::objects_for<StateReader>(std::forward<Objects>(objects)...));
  }

  std::optional<CheckpointInfo> latest() const;

  /// Of equal scores, the earliest. Without a `mode` it is the highest, and scores that have only fallen are refused
  /// with a ValueError. That is when they have fallen below the first more than three times as far as they have risen
  /// above it.
  std::optional<CheckpointInfo> best() const;

 private:
  using Snapshot = detail::checkpoint::Snapshot;

  static constexpr const char* lock_name = ".sampan-lock";

  /// `takes_over` from a trainer that its job has lost, and that may hang on with the lock.
  CheckpointFolder(std::filesystem::path path, const CheckpointFolderOptions& options, bool takes_over);

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    detail::fail<IoError>(detail::display_name(path_), ": ", pieces...);
  }

  void remove_leftovers() const;
  static std::vector<CheckpointInfo> best_first(std::vector<CheckpointInfo> all, ScoreMode mode);

  /// What `latest` and `best` give. If `best` is to be refused, `objection` is the message.
  struct Standing {
    std::optional<CheckpointInfo> latest;
    std::optional<CheckpointInfo> best;
    std::string objection;

    std::optional<CheckpointInfo> checked_best() const;
  };
  Standing standing(const std::vector<CheckpointInfo>& all) const;

  /// Oldest first. The folder is listed once, and not for each save.
  const std::vector<CheckpointInfo>& known();

  /// The run's first score, whose own file may be gone.
  static std::optional<double> first_score(const std::vector<CheckpointInfo>& all);

  std::filesystem::path save_snapshot(std::int64_t step, std::optional<double> score, const Snapshot& snapshot);
  std::vector<CheckpointInfo> surplus() const;
  void thin_out();

  /// What is wrong with a file, if it is damaged. Otherwise it is left open in `reader`.
  static std::optional<std::string> find_damage(const std::filesystem::path& file,
                                                std::optional<SafetensorsReader>& reader);

  struct Newest {
    ResumeReport report;
    std::optional<SafetensorsReader> reader;  ///< of `report.loaded`, verified
    std::vector<CheckpointInfo> damaged;
  };

  ResumeReport resume_objects(const std::vector<detail::checkpoint::Object<StateReader>>& objects);
  Newest newest_sound();

  /// Out of the way of the steps that are about to be saved again.
  static void set_aside(const CheckpointInfo& damaged);

  std::filesystem::path path_;
  CheckpointFolderOptions options_;
  detail::FileLock lock_;
  std::vector<CheckpointInfo> known_;
  bool continues_run_ = false;

  friend detail::checkpoint::JobFolder;
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/folder.ipp>
#endif
