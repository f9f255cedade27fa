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
  return standing(list_checkpoints(path_)).checked_best();
}

SAMPAN_BODY std::optional<CheckpointInfo> CheckpointFolder::Standing::checked_best() const {
  if (!objection.empty()) throw ValueError(objection);
  return best;
}

SAMPAN_BODY CheckpointFolder::Standing CheckpointFolder::standing(const std::vector<CheckpointInfo>& all) const {
  Standing found;
  if (!all.empty()) found.latest = all.back();
  const std::vector<CheckpointInfo> ranking = best_first(all, options_.mode.value_or(ScoreMode::max));
  if (ranking.empty()) return found;
  found.best = ranking.front();
  if (options_.mode) return found;
  const double first = first_score(all).value_or(*found.best->score);
  const double lowest = *ranking.back().score;
  if (detail::has_moved_wrong_way(*found.best->score - first, first - lowest)) {
    found.objection =
        detail::text(detail::display_name(path_), ": the scores have fallen from ", first, " to ", lowest,
                     ", and no mode says whether that is good; give the folder the option "
                     "{.mode = ScoreMode::min} if lower is better, or {.mode = ScoreMode::max} if higher is");
  }
  return found;
}

SAMPAN_BODY std::optional<double> CheckpointFolder::first_score(const std::vector<CheckpointInfo>& all) {
  const auto earliest = std::ranges::find_if(all, [](const CheckpointInfo& each) { return each.score.has_value(); });
  if (earliest == all.end()) return std::nullopt;
  try {
    const SafetensorsReader reader(earliest->path);
    return detail::checkpoint::File(reader).score(detail::checkpoint::first_score_key).value_or(*earliest->score);
  } catch (const IoError&) {
    return earliest->score;
  }
}

SAMPAN_BODY const std::vector<CheckpointInfo>& CheckpointFolder::known() {
  if (std::error_code absent; known_.empty() || !exists(known_.back().path, absent)) known_ = list_checkpoints(path_);
  return known_;
}

SAMPAN_BODY CheckpointFolder::CheckpointFolder(std::filesystem::path path, const CheckpointFolderOptions& options,
                                               bool takes_over)
    : path_(std::move(path)), options_(options) {
  if (options.keep_last < 1 || options.keep_best < 0) {
    detail::fail<ValueError>("CheckpointFolder: keep_last must be 1 or more and keep_best 0 or more, but they are ",
                             options.keep_last, " and ", options.keep_best);
  }
  if (options.lower_is_better) {
    options_.mode = *options.lower_is_better ? ScoreMode::min : ScoreMode::max;
    if (options.mode && options.mode != options_.mode) {
      detail::fail<ValueError>("CheckpointFolder: lower_is_better contradicts the mode; give only the mode");
    }
  }
  std::error_code error;
  if (path_.empty() || (exists(path_, error) && !is_directory(path_, error))) refuse("checkpoints need a folder");
  // Opened and dropped: it makes the folder, durably, and fails now if a save would.
  static_cast<void>(AtomicFile(path_ / ".trial"));
  lock_ = detail::FileLock::try_on(path_ / lock_name);
  if (!lock_.is_held() && !takes_over) {
    refuse("another run is using this checkpoint folder; wait for it to end, or choose another folder");
  }
  remove_leftovers();
}

SAMPAN_BODY void CheckpointFolder::remove_leftovers() const {
  for (const std::filesystem::path& entry : detail::checkpoint::entries_of(path_)) {
    const std::string name = detail::utf8_of(entry.filename());
    const std::size_t mark = name.find(detail::partial_mark);
    if (mark == std::string::npos || mark == 0 || name[0] != '.') continue;
    if (detail::checkpoint::step_in(name.substr(1, mark - 1))) detail::remove_file(entry);
  }
}

SAMPAN_BODY std::vector<CheckpointInfo> CheckpointFolder::best_first(std::vector<CheckpointInfo> all, ScoreMode mode) {
  std::erase_if(all, [](const CheckpointInfo& each) { return !each.score || detail::is_nan(*each.score); });
  const double sign = mode == ScoreMode::min ? 1 : -1;
  std::sort(all.begin(), all.end(), [&](const CheckpointInfo& a, const CheckpointInfo& b) {
    return std::pair(sign * *a.score, a.step) < std::pair(sign * *b.score, b.step);
  });
  return all;
}

SAMPAN_BODY std::filesystem::path CheckpointFolder::save_snapshot(std::int64_t step, std::optional<double> score,
                                                                  const Snapshot& snapshot) {
  if (step < 0) detail::fail<ValueError>("CheckpointFolder: the step must be 0 or more, but is ", step);
  const std::optional<CheckpointInfo> newest = known().empty() ? std::nullopt : std::optional(known_.back());
  if (newest && options_.require_resume && !continues_run_) {
    refuse("it has the checkpoints of an earlier run; call resume first, or choose another folder");
  }
  continues_run_ = true;
  if (newest && newest->step > step) {
    refuse("cannot save step ", step, " after step ", newest->step,
           "; resume from this folder, remove its later checkpoints, or choose another folder");
  }
  if (score && detail::is_nan(*score)) score.reset();
  if (!score && newest && newest->step == step) score = newest->score;
  std::filesystem::path file = path_ / detail::checkpoint::file_name(step);
  const std::optional<double> first = score && !options_.mode ? first_score(known_) : std::nullopt;
  Metadata scores;
  if (score) scores[detail::checkpoint::score_key] = detail::text(*score);
  if (first) scores[detail::checkpoint::first_score_key] = detail::text(*first);
  std::vector<std::filesystem::path> displaced;
  displaced.reserve(known_.size());
  for (const CheckpointInfo& each : known_) displaced.push_back(each.path);
  std::ranges::reverse(displaced);  // so that a refusal names the newest
  detail::checkpoint::save(file, snapshot, scores, displaced);
  if (newest && newest->step == step) known_.pop_back();
  known_.push_back({file, step, score, true});
  thin_out();
  return file;
}

SAMPAN_BODY std::vector<CheckpointInfo> CheckpointFolder::surplus() const {
  if (std::ssize(known_) <= options_.keep_last) return {};
  std::vector<CheckpointInfo> all = known_;
  // One that cannot be read now may be the best, and is no stand-in for a good one.
  std::erase_if(all, [](const CheckpointInfo& each) { return !each.readable; });
  std::set<std::int64_t> best;
  for (const ScoreMode mode : {ScoreMode::min, ScoreMode::max}) {
    if (options_.mode && options_.mode != mode) continue;
    std::vector<CheckpointInfo> ranking = best_first(all, mode);
    ranking.resize(std::min(ranking.size(), static_cast<std::size_t>(options_.keep_best)));
    for (const CheckpointInfo& each : ranking) best.insert(each.step);
  }
  all.resize(all.size() - std::min(all.size(), static_cast<std::size_t>(options_.keep_last)));
  std::erase_if(
      all, [&](const CheckpointInfo& each) { return best.contains(each.step) || detail::is_read_only(each.path); });
  return all;
}

SAMPAN_BODY void CheckpointFolder::thin_out() {
  if (surplus().empty()) return;
  // Those that are to stay may have been moved or damaged since they were written.
  std::error_code absent;
  std::erase_if(known_, [&](const CheckpointInfo& each) { return !exists(each.path, absent); });
  for (CheckpointInfo& each : known_) each = detail::checkpoint::info_of(each.path, each.step);
  for (const CheckpointInfo& old : surplus()) {
    // The save has succeeded. What cannot be removed now is tried again after the next one.
    if (!detail::remove_file(old.path)) continue;
    std::erase_if(known_, [&](const CheckpointInfo& each) { return each.step == old.step; });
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

SAMPAN_BODY CheckpointFolder::Newest CheckpointFolder::newest_sound() {
  known_.clear();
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
  std::filesystem::path aside = damaged.path;
  aside += ".damaged";
  if (!detail::rename_file(damaged.path, aside)) {
    detail::fail_call(detail::display_name(damaged.path), "rename this damaged checkpoint");
  }
}

}  // namespace sampan::io
