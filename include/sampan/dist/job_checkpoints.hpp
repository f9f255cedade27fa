// The checkpoints of a job: one ordinary file for all its trainers and servers. Link sampan::io.
#pragma once
#include <sampan/core/begin_header.inc>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/dist/job_checkpoints/job_folder.hpp>
#include <utility>

namespace sampan::dist {

/// An io::CheckpointFolder for a job. Every trainer makes one, and makes the same saves and resumes in the same order.
/// The lowest rank that is present writes and rank 0 reads, so the others need not see the folder. What fails on one
/// trainer throws on all.
///
/// The file is an ordinary checkpoint of the writer's objects, with the servers' tables and state, which pass in pieces
/// of 4 MiB. Of the other trainers it holds only what differs, and the writer keeps a copy of that during a save. If a
/// job that tolerates losses loses the writer, the next rank writes at the same path on its own machine; bring that
/// file to rank 0 before a resume.
class JobCheckpoints {
 public:
  /// The job must outlive it.
  JobCheckpoints(Job& job, std::filesystem::path path, const io::CheckpointFolderOptions& options = {})
      : folder_(job, std::move(path), options) {}

  const std::filesystem::path& path() const { return folder_.path(); }

  /// `step` is this trainer's own. The file is named for the largest.
  template <io::Checkpointable... Objects>
  std::filesystem::path save(std::int64_t step, const Objects&... objects) {
    return folder_.save({.step = step}, detail::checkpoint::objects_for<StateWriter>(objects...));
  }

  /// The score is that of the lowest rank whose score is not NaN. The others may call `save` instead.
  template <io::Checkpointable... Objects>
  std::filesystem::path save_scored(std::int64_t step, double score, const Objects&... objects) {
    return folder_.save({.step = step, .score = score}, detail::checkpoint::objects_for<StateWriter>(objects...));
  }

  /// For a trainer that has made its last step: it takes part in the others' saves until all have called this.
  template <io::Checkpointable... Objects>
  std::filesystem::path save_last(std::int64_t step, const Objects&... objects) {
    return folder_.save({.step = step, .is_last = true}, detail::checkpoint::objects_for<StateWriter>(objects...));
  }

  /// Call it after `attach`. The report has this trainer's own step. One that the file lacks gets the file's step and
  /// the objects of the trainer that wrote it, but keeps its own seeds.
  ///
  /// The number of servers is free, but a pipeline needs the same stages and ranks. With another number of trainers, or
  /// in one process, loaders keep their place if trainers times batch size is the same, and are otherwise refused;
  /// `io::skip("loader")` leaves them out. A Shard whose seed gives another order is then refused in mid-epoch, as is
  /// an open GradientMerge group. A file that does not fit one trainer changes none, since each copies its state first.
  template <io::Checkpointable... Objects>
  io::ResumeReport resume(Objects&&... objects) {
    return folder_.resume(detail::checkpoint::objects_for<StateReader>(std::forward<Objects>(objects)...));
  }

  // These two involve no other trainer.
  std::optional<io::CheckpointInfo> latest() const { return folder_.latest(); }
  std::optional<io::CheckpointInfo> best() const { return folder_.best(); }

 private:
  detail::checkpoint::JobFolder folder_;
};

}  // namespace sampan::dist

#include <sampan/core/end_header.inc>
