// The bodies of io/run_output.hpp.
#pragma once

#include <sampan/io/files/byte_source.hpp>
#include <sampan/io/run_output.hpp>
#include <sampan/io/weights/checksums.hpp>

namespace sampan::detail {

template <class Take>
void for_each_piece(const ByteSource& source, const Take& take) {
  constexpr std::size_t size = std::size_t{1} << 20;
  for (std::uint64_t offset = 0; offset < source.size(); offset += size) {
    const std::string piece = source.read_text(offset, size);
    take(std::as_bytes(std::span(piece)));
  }
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY RunOutput RunOutput::file(const std::filesystem::path& path, const RunOutputOptions& options) {
  return {path, false, options};
}

SAMPAN_BODY RunOutput RunOutput::folder(const std::filesystem::path& path, const RunOutputOptions& options) {
  return {path.empty() ? "." : path, true, options};
}

SAMPAN_BODY RunOutput::RunOutput(const std::filesystem::path& path, bool is_folder, const RunOutputOptions& options)
    : path_(path), is_folder_(is_folder) {
  if (options.standby || try_lock()) return;
  detail::fail<IoError>(detail::display_name(path),
                        ": another run is using it for its output; wait for that to end, or choose another path");
}

SAMPAN_BODY bool RunOutput::try_lock() {
  const std::filesystem::path file = is_folder_ ? path_ / list_name : path_;
  // Opened and dropped: it makes the folder, and fails now if a save would.
  static_cast<void>(AtomicFile(file));
  std::filesystem::path lock = detail::write_target(file);
  lock.replace_filename(detail::path_of((is_folder_ ? "" : ".") + detail::short_name(lock) + ".sampan-lock"));
  lock_ = detail::FileLock::try_on(lock);
  return lock_.is_held();
}

SAMPAN_BODY void RunOutput::check(const std::filesystem::path& path, const Write& write) const {
  static_cast<void>(name_of(path));
  static_cast<void>(AtomicFile(path));
  std::filesystem::path trial = detail::write_target(path);
  trial.replace_filename(detail::path_of(".sampan-trial-" + detail::short_name(trial)));
  try {
    detail::remove_file(trial);
    write(trial);
  } catch (const Error& error) {
    detail::remove_file(trial);
    detail::fail<IoError>(detail::display_name(path), ": a trial save has failed: ", error.what());
  }
  detail::remove_file(trial);
}

SAMPAN_BODY std::optional<std::filesystem::path> RunOutput::save(const std::filesystem::path& path,
                                                                 const Write& write) {
  const std::string name = name_of(path);
  // A standby goes on without the lock if need be, since the leader that was lost may hang on with it.
  if (!lock_.is_held()) try_lock();
  static_cast<void>(AtomicFile(path));
  const std::string found = fingerprint_of(path);
  const auto own = fingerprints_.find(name);
  std::optional<std::filesystem::path> kept;
  if (!found.empty() && (own == fingerprints_.end() || own->second != found)) kept = keep_copy(path);
  try {
    write(path);
  } catch (...) {
    if (kept && fingerprint_of(path) == found) detail::remove_file(*kept);
    throw;
  }
  fingerprints_[name] = fingerprint_of(path);
  if (is_folder_) write_list();
  return kept;
}

SAMPAN_BODY bool RunOutput::owns(const std::filesystem::path& path) const {
  const auto own = fingerprints_.find(name_of(path));
  return own != fingerprints_.end() && own->second == fingerprint_of(path);
}

SAMPAN_BODY std::vector<std::filesystem::path> RunOutput::latest_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  if (std::error_code absent; !exists(folder / list_name, absent)) return files;
  const detail::ByteSource source(folder / list_name);
  std::string name;
  for (const char letter : source.read_text(0, source.size())) {
    if (letter == '\n') {
      files.push_back(folder / detail::path_of(std::exchange(name, {})));
    } else {
      name += letter;
    }
  }
  return files;
}

// Numbered, since a file's name could be any text.
SAMPAN_BODY void RunOutput::save_state(StateWriter& writer) const {
  Index number = 0;
  for (const auto& [name, fingerprint] : fingerprints_) {
    writer.text(detail::text("name.", number), name);
    writer.text(detail::text("fingerprint.", number++), fingerprint);
  }
}

SAMPAN_BODY void RunOutput::load_state(StateReader& reader) {
  std::map<std::string, std::string> saved;
  for (Index number = 0; reader.has(detail::text("name.", number)); ++number) {
    saved.emplace(reader.text(detail::text("name.", number)), reader.text(detail::text("fingerprint.", number)));
  }
  reader.on_commit([this, saved] {
    fingerprints_ = saved;
    was_resumed_ = true;
  });
}

SAMPAN_BODY std::string RunOutput::name_of(const std::filesystem::path& path) const {
  const std::filesystem::path name =
      absolute(path).lexically_normal().lexically_relative(absolute(path_).lexically_normal());
  if (name.empty() || *name.begin() == ".." || (name == ".") == is_folder_) {
    detail::fail<ValueError>("RunOutput: ", detail::display_name(path), " is not ", is_folder_ ? "in " : "",
                             detail::display_name(path_), ", which this run has locked");
  }
  if (const std::string spelt = detail::utf8_of(name);
      !detail::is_utf8(spelt) || spelt.find('\n') != std::string::npos) {
    detail::fail<ValueError>("RunOutput: a file's name must be one line of UTF-8, but is ", detail::display_name(name));
  }
  return name.generic_string();
}

SAMPAN_BODY std::string RunOutput::fingerprint_of(const std::filesystem::path& path) {
  if (std::error_code absent; !is_regular_file(path, absent)) return {};
  const detail::ByteSource source(path);
  detail::checkpoint::Checksum checksum;
  detail::for_each_piece(source, [&](std::span<const std::byte> piece) { checksum.add(piece); });
  return detail::text(source.size(), " ", checksum.to_string());
}

SAMPAN_BODY std::filesystem::path RunOutput::keep_copy(const std::filesystem::path& path) {
  std::filesystem::path kept = path;
  // The name is taken with an empty file, since runs with other outputs can share the folder.
  detail::Descriptor empty;
  for (Index number = 1; !empty.is_open(); ++number) {
    kept.replace_filename(detail::text("earlier-", number)) += path.extension();
    empty = detail::open_file(kept, detail::Opening::create_private);
    if (!empty.is_open() && errno != EEXIST) detail::fail_call(detail::display_name(kept), "write it");
  }
  try {
    detail::copy_access(path, empty);
    empty = {};  // Windows may refuse to replace an open file
    AtomicFile copy(kept);
    detail::for_each_piece(detail::ByteSource(path), [&](std::span<const std::byte> piece) { copy.write(piece); });
    copy.commit();
  } catch (...) {
    detail::remove_file(kept);
    throw;
  }
  return kept;
}

SAMPAN_BODY void RunOutput::write_list() {
  // Another run may have saved here while this one was stopped.
  if (std::exchange(was_resumed_, false)) {
    std::erase_if(fingerprints_,
                  [&](const auto& own) { return own.second != fingerprint_of(path_ / detail::path_of(own.first)); });
  }
  std::string names;
  for (const auto& [name, fingerprint] : fingerprints_) names += name + '\n';
  AtomicFile list(path_ / list_name);
  list.write(std::as_bytes(std::span(names)));
  list.commit();
}

}  // namespace sampan::io
