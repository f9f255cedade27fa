// JobCheckpoints without the objects' types: the rounds of a save and of a resume.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <sampan/dist/job_checkpoints/delivery.hpp>
#include <sampan/dist/job_checkpoints/trainer_part.hpp>
#include <sampan/io/checkpoint/folder.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::checkpoint {

/// Every save and resume begins and ends with an all_gather: after the first, all trainers have the same weights, and
/// none steps before the last.
class JobFolder {
 public:
  using Objects = std::vector<Object<StateWriter>>;

  /// What a trainer brings to a save.
  struct Request {
    std::int64_t step = 0;
    double score = NAN;
    bool is_last = false;
  };

  JobFolder(dist::Job& job, std::filesystem::path path, const io::CheckpointFolderOptions& options);

  const std::filesystem::path& path() const { return path_; }
  std::optional<io::CheckpointInfo> latest() const { return folder_ ? folder_->latest() : standing_.latest; }
  std::optional<io::CheckpointInfo> best() const { return folder_ ? folder_->best() : standing_.checked_best(); }

  std::filesystem::path save(const Request& own, const Objects& objects);
  io::ResumeReport resume(const std::vector<Object<StateReader>>& objects);

 private:
  struct Round {
    Index writer = 0;
    Request joint{.is_last = true};
    std::vector<std::int64_t> steps{};
  };

  io::CheckpointFolder& folder();

  /// The last round: the writer, or everyone, does `work`, and all learn what the folder then has. Returns false if the
  /// writer is lost.
  bool conclude(const JointWork& joint, Index writer, const std::function<void()>& work, bool everyone = false);

  Round open_round(const JointWork& joint, const Request& own) const;
  bool write(const JointWork& joint, const Round& round, const Objects& objects);
  void add_trainers(SavedState& state, const Round& round, JointWork::Gathered parts) const;

  static void apply(const Load& load, const std::optional<File>& file,
                    const std::map<std::string, std::string>& tensors);

  dist::Job& job_;
  std::filesystem::path path_;
  io::CheckpointFolderOptions options_;
  std::optional<io::CheckpointFolder> folder_;  ///< on the trainer that writes
  io::CheckpointFolder::Standing standing_;     ///< as the writer has last told it
  std::int64_t own_step_ = 0;
  bool was_opened_ = false;  ///< by any trainer
  bool continues_run_ = false;
};

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/dist/job_checkpoints/impl/job_folder.ipp>
#endif
