// The bodies of dist/run_checkpoints.hpp.
#pragma once

#include <sampan/dist/run_checkpoints.hpp>

namespace sampan::dist {

SAMPAN_BODY io::ResumeReport RunCheckpoints::resume() {
  if (!folder_) return {};
  io::ResumeReport report = transfers_.resume(*folder_);
  save(report.loaded ? report.loaded->step : 0);
  return report;
}

SAMPAN_BODY void RunCheckpoints::save(Index step, double score) {
  if (!folder_) return;
  transfers_.save(*folder_, step, score);
  saved_step_ = step;
}

SAMPAN_BODY std::filesystem::path RunCheckpoints::stop(Index step) {
  if (!folder_) folder_.emplace(job_, unused_folder(), options_.keep);
  const auto is_unsaved = [](const auto& word) { return word && !word->empty(); };
  if (std::ranges::any_of(job_.all_gather(saved_step_ != step ? "unsaved" : ""), is_unsaved)) save(step);
  job_.finish();
  return folder_->path();
}

SAMPAN_BODY RunCheckpoints::RunCheckpoints(Job* job, RunCheckpointOptions options, Transfers transfers)
    : job_(job != nullptr ? *job : alone_), options_(std::move(options)), transfers_(std::move(transfers)) {
  if (options_.every < 1) detail::fail<ValueError>("RunCheckpoints: every must be 1 or more, but is ", options_.every);
  if (!options_.folder.empty()) folder_.emplace(job_, options_.folder, options_.keep);
}

SAMPAN_BODY std::filesystem::path RunCheckpoints::unused_folder() const {
  // Rank 0 takes the name by making the folder, since one signal can stop several runs at once.
  const auto is_taken = [&](const std::filesystem::path& folder) {
    std::error_code error;
    return exists(folder, error) || (job_.rank() == 0 && !create_directories(folder, error) && !error);
  };
  std::string path;
  for (int number = 1; path.empty() || is_taken(path); ++number) {
    path = (options_.fallback_parent / detail::text("stopped-", number)).string();
  }
  const Job::Gathered choices = job_.all_gather(path);
  return std::ranges::find_if(choices, [](const auto& choice) { return choice.has_value(); })->value_or(path);
}

}  // namespace sampan::dist
