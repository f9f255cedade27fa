// The bodies of io/files/atomic_file.hpp.
#pragma once

#include <sampan/io/files/atomic_file.hpp>

namespace sampan::detail {

SAMPAN_BODY std::filesystem::path write_target(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path target = std::filesystem::absolute(path, error);
  if (error) fail_call(display_name(path), "write it", error.value());
  for (int links = 0; std::filesystem::is_symlink(target, error); ++links) {
    if (links == 40) fail_call(display_name(path), "write it", ELOOP);
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
  }
  return target;
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY AtomicFile::AtomicFile(const std::filesystem::path& path)
    : name_(detail::display_name(path)), target_(detail::write_target(path)) {
  std::error_code error;
  const std::filesystem::file_status old = status(target_, error);
  const bool replaces = !error;
  if (error && error != std::errc::no_such_file_or_directory) detail::fail_call(name_, "write it", error.value());
  if (!target_.has_filename() || (replaces && !is_regular_file(old))) {
    detail::fail<IoError>(name_, ": cannot write it: needs the path of a regular file, not of a folder or a device");
  }
  if (detail::is_read_only(target_)) {
    detail::fail<IoError>(name_, ": cannot write it: the file is read-only; make it writable, or choose another path");
  }
  create_folder(target_.parent_path());
  create_temporary(replaces ? detail::Opening::create_private : detail::Opening::create);
  if (const auto lost_group = replaces ? detail::copy_access(target_, file_) : std::nullopt) {
    discard();
    detail::fail<IoError>(name_, ": cannot replace it without taking it from its group, ", *lost_group,
                          ", of which this user is no member; choose another path");
  }
}

SAMPAN_BODY void AtomicFile::write(std::span<const std::byte> bytes) {
  require_open();
  if (!detail::write_all(file_, bytes)) give_up("write it");
}

SAMPAN_BODY void AtomicFile::rewrite_start(std::span<const std::byte> bytes) {
  require_open();
  if (!detail::seek(file_, 0)) give_up("write it");
  write(bytes);
}

SAMPAN_BODY void AtomicFile::commit() {
  require_open();
  if (!detail::sync_file(file_)) give_up("write it");
  // Where machines do not see each other's locks, another writer can have taken the name.
  if (!detail::is_named(file_, temporary_) || !detail::rename_file(temporary_, target_)) give_up("replace it");
  file_ = {};
  sync_folder(target_.parent_path());
}

SAMPAN_BODY void AtomicFile::create_folder(const std::filesystem::path& folder) const {
  std::error_code error;
  const std::filesystem::file_status found = status(folder, error);
  if (is_directory(found)) return;
  if (exists(found)) detail::fail_call(name_, "write it", ENOTDIR);
  if (folder.has_relative_path()) create_folder(folder.parent_path());
  create_directory(folder, error);
  if (error) detail::fail_call(name_, "create its folder", error.value());
  sync_folder(folder.parent_path());
}

SAMPAN_BODY void AtomicFile::sync_folder(const std::filesystem::path& folder) const {
  if (!detail::sync_folder(folder)) detail::fail_call(name_, "sync its folder");
}

SAMPAN_BODY void AtomicFile::remove_if_abandoned(const std::filesystem::path& temporary) {
  const detail::Descriptor file = detail::open_locked(temporary, detail::Opening::existing);
  if (file.is_open()) detail::remove_file(temporary);
}

// Leftovers are looked for by name, since listing the folder would make each save as slow as the folder is large.
SAMPAN_BODY void AtomicFile::create_temporary(detail::Opening opening) {
  constexpr int always_cleared = 8;
  const std::string prefix = detail::text(".", detail::short_name(target_), detail::partial_mark);
  for (int number = 0; !file_.is_open() || number < always_cleared; ++number) {
    if (number == 1000) detail::fail_call(name_, "create a temporary file beside it", EEXIST);
    const std::filesystem::path candidate = target_.parent_path() / detail::path_of(detail::text(prefix, number));
    remove_if_abandoned(candidate);
    if (file_.is_open()) continue;
    temporary_ = candidate;
    file_ = detail::open_locked(candidate, opening);
    if (!file_.is_open() && errno != EEXIST && errno != EBUSY) detail::fail_call(name_, "write in its folder");
  }
}

SAMPAN_BODY void AtomicFile::require_open() const {
  if (!file_.is_open()) detail::fail<IoError>(name_, ": this AtomicFile has already been committed, or has failed");
}

SAMPAN_BODY void AtomicFile::discard() noexcept {
  if (file_.is_open() && detail::is_named(file_, temporary_)) detail::remove_file(temporary_);
  file_ = {};
}

SAMPAN_BODY void AtomicFile::give_up(const char* action) {
  const int code = errno;
  discard();
  detail::fail_call(name_, action, code);
}

SAMPAN_BODY AtomicFile::~AtomicFile() { discard(); }

}  // namespace sampan::io
