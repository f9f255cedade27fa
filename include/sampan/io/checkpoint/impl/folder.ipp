// The bodies of io/checkpoint/folder.hpp.
#pragma once

#include <sampan/io/checkpoint/folder.hpp>

namespace sampan::io {

SAMPAN_BODY CheckpointFolder::CheckpointFolder(std::filesystem::path path, const CheckpointFolderOptions& options)
    : CheckpointFolder(std::move(path), options, false) {}

SAMPAN_BODY std::optional<CheckpointInfo> CheckpointFolder::latest() const {
  const std::vector<CheckpointInfo> all = list_checkpoints(path_);
  return all.empty() ? std::nullopt : std::optional(all.back());
}

SAMPAN_BODY std::optional<CheckpointInfo> CheckpointFolder::best() const {
  const std::vector<CheckpointInfo> ranking = best_first(list_checkpoints(path_));
  return ranking.empty() ? std::nullopt : std::optional(ranking.front());
}

SAMPAN_BODY CheckpointFolder::CheckpointFolder(std::filesystem::path path, const CheckpointFolderOptions& options,
                                               bool takes_over)
    : path_(std::move(path)), options_(options) {
  if (options.keep_last < 1 || options.keep_best < 0) {
    detail::fail<ValueError>("CheckpointFolder: keep_last must be 1 or more and keep_best 0 or more, but they are ",
                             options.keep_last, " and ", options.keep_best);
  }
  std::error_code error;
  if (path_.empty() || (exists(path_, error) && !is_directory(path_, error))) refuse("checkpoints need a folder");
  // Opened and dropped: it makes the folder, durably, and fails now if a save would.
  static_cast<void>(AtomicFile(path_ / lock_name));
  lock(takes_over);
  remove_leftovers();
}

// The file is never removed: two runs could then each lock a file of that name.
SAMPAN_BODY void CheckpointFolder::lock(bool takes_over) {
  lock_ = detail::Descriptor(::open((path_ / lock_name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock_.is_open()) detail::fail_call(detail::display_name(path_), "lock it");
  // Any other failure means a file system without locks, which should not stop the training.
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && !takes_over) {
    refuse("another run is using this checkpoint folder; wait for it to end, or choose another folder");
  }
}

SAMPAN_BODY void CheckpointFolder::remove_leftovers() const {
  for (const std::filesystem::path& entry : detail::checkpoint::entries_of(path_)) {
    const std::string name = entry.filename().native();
    const std::size_t mark = name.find(detail::partial_mark);
    if (mark == std::string::npos || mark == 0 || name[0] != '.') continue;
    if (detail::checkpoint::step_in(name.substr(1, mark - 1))) ::unlink(entry.c_str());
  }
}

SAMPAN_BODY std::vector<CheckpointInfo> CheckpointFolder::best_first(std::vector<CheckpointInfo> all) const {
  std::erase_if(all, [](const CheckpointInfo& each) { return !each.score || std::isnan(*each.score); });
  const double sign = options_.lower_is_better ? 1 : -1;
  std::sort(all.begin(), all.end(), [&](const CheckpointInfo& a, const CheckpointInfo& b) {
    return std::pair(sign * *a.score, a.step) < std::pair(sign * *b.score, b.step);
  });
  return all;
}

SAMPAN_BODY std::filesystem::path CheckpointFolder::save_snapshot(std::int64_t step, std::optional<double> score,
                                                                  const Snapshot& snapshot) {
  if (step < 0) detail::fail<ValueError>("CheckpointFolder: the step must be 0 or more, but is ", step);
  const std::optional<CheckpointInfo> newest = latest();
  if (newest && options_.require_resume && !continues_run_) {
    refuse("it has the checkpoints of an earlier run; call resume first, or choose another folder");
  }
  continues_run_ = true;
  if (newest && newest->step > step) {
    refuse("cannot save step ", step, " after step ", newest->step,
           "; resume from this folder, remove its later checkpoints, or choose another folder");
  }
  if (score && std::isnan(*score)) score.reset();
  if (!score && newest && newest->step == step) score = newest->score;
  std::filesystem::path file = path_ / detail::checkpoint::file_name(step);
  detail::checkpoint::save(file, snapshot, score);
  thin_out();
  return file;
}

SAMPAN_BODY void CheckpointFolder::thin_out() const {
  std::vector<CheckpointInfo> all = list_checkpoints(path_);
  // One that cannot be read now may be the best, and is no stand-in for a good one.
  std::erase_if(all, [](const CheckpointInfo& each) { return !each.readable; });
  const std::vector<CheckpointInfo> ranking = best_first(all);
  const auto best_end = ranking.begin() + std::min<Index>(options_.keep_best, std::ssize(ranking));
  for (Index position = 0; position < std::ssize(all) - options_.keep_last; ++position) {
    const CheckpointInfo& old = all[static_cast<std::size_t>(position)];
    const auto is_it = [&](const CheckpointInfo& each) { return each.step == old.step; };
    // The save has succeeded. What cannot be removed now is tried again after the next one.
    if (std::none_of(ranking.begin(), best_end, is_it)) ::unlink(old.path.c_str());
  }
}

SAMPAN_BODY std::optional<std::string> CheckpointFolder::find_damage(const std::filesystem::path& file,
                                                                     std::optional<SafetensorsReader>& reader) {
  // Failing to open it, as for want of permission, is not damage.
  detail::ByteSource source(file);
  try {
    reader.emplace(detail::ReaderAccess::open(std::move(source)));
    detail::checkpoint::File(*reader).verify();
    return std::nullopt;
  } catch (const detail::checkpoint::NewerVersion&) {
    throw;
  } catch (const IoError& error) {
    return error.what();
  }
}

SAMPAN_BODY ResumeReport
CheckpointFolder::resume_objects(const std::vector<detail::checkpoint::Object<StateReader>>& objects) {
  const Newest newest = newest_sound();
  if (!newest.reader) return newest.report;
  const detail::checkpoint::File file(*newest.reader);
  const detail::checkpoint::Load load(file.contents(), objects);
  std::ranges::for_each(newest.damaged, set_aside);
  load.apply(file);
  continues_run_ = true;
  return newest.report;
}

SAMPAN_BODY CheckpointFolder::Newest CheckpointFolder::newest_sound() const {
  const std::vector<CheckpointInfo> all = list_checkpoints(path_);
  Newest newest;
  for (auto candidate = all.rbegin(); candidate != all.rend(); ++candidate) {
    std::optional<std::string> damage = find_damage(candidate->path, newest.reader);
    if (!damage) {
      newest.report.loaded = *candidate;
      return newest;
    }
    newest.report.damaged.push_back(std::move(*damage));
    newest.damaged.push_back(*candidate);
  }
  if (all.empty()) return newest;
  std::string causes;
  for (const std::string& damage : newest.report.damaged) causes += "\n  " + damage;
  refuse("every checkpoint is damaged; remove them to start afresh:", causes);
}

SAMPAN_BODY void CheckpointFolder::set_aside(const CheckpointInfo& damaged) {
  if (::rename(damaged.path.c_str(), (damaged.path.native() + ".damaged").c_str()) != 0) {
    detail::fail_call(detail::display_name(damaged.path), "rename this damaged checkpoint");
  }
}

}  // namespace sampan::io
