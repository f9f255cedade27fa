// The bodies of io/files/atomic_file.hpp.
#pragma once

#include <sampan/io/files/atomic_file.hpp>

namespace sampan::io {

SAMPAN_BODY AtomicFile::AtomicFile(const std::filesystem::path& path)
    : name_(detail::display_name(path)), target_(resolve(path)) {
  struct stat old {};
  const bool replaces = ::stat(target_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) detail::fail_call(name_, "write it");
  if (!target_.has_filename() || (replaces && !S_ISREG(old.st_mode))) {
    detail::fail<IoError>(name_, ": cannot write it: needs the path of a regular file, not of a folder or a device");
  }
  create_folder(target_.parent_path());
  // Shortened, so that it fits wherever the target's own name does.
  const std::string prefix = detail::text(".", target_.filename().native().substr(0, 200), detail::partial_mark);
  remove_leftovers(prefix);
  create_temporary(prefix, replaces ? old.st_mode & 0777 : 0666);
  // Undoes the umask. Some file systems have no modes, so failure is no error.
  if (replaces) ::fchmod(file_.get(), old.st_mode & 0777);
}

SAMPAN_BODY void AtomicFile::write(std::span<const std::byte> bytes) {
  require_open();
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) give_up("write it");
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

SAMPAN_BODY void AtomicFile::commit() {
  require_open();
  if (::fsync(file_.get()) != 0) give_up("write it");
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) give_up("replace it");
  file_ = {};
  sync_folder(target_.parent_path());
}

SAMPAN_BODY std::filesystem::path AtomicFile::resolve(const std::filesystem::path& given) const {
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(given, error);
  if (error) detail::fail_call(name_, "write it", error.value());
  for (int links = 0; std::filesystem::is_symlink(path, error); ++links) {
    if (links == 40) detail::fail_call(name_, "write it", ELOOP);
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return path;
}

SAMPAN_BODY void AtomicFile::create_folder(const std::filesystem::path& folder) const {
  std::error_code error;
  std::filesystem::path reached;
  for (const std::filesystem::path& part : folder) {
    reached /= part;
    if (std::filesystem::is_directory(reached, error)) continue;
    if (::mkdir(reached.c_str(), 0777) != 0 && errno != EEXIST) detail::fail_call(name_, "create its folder");
    sync_folder(reached.parent_path());
  }
}

SAMPAN_BODY void AtomicFile::sync_folder(const std::filesystem::path& folder) const {
  // A folder can be writable but not readable, and not every file system can sync one.
  const detail::Descriptor handle(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (handle.is_open() && ::fsync(handle.get()) != 0 && errno != EINVAL) detail::fail_call(name_, "sync its folder");
}

SAMPAN_BODY void AtomicFile::remove_leftovers(const std::string& prefix) const {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(target_.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    if (!path.filename().native().starts_with(prefix)) continue;
    const detail::Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (file.is_open() && ::flock(file.get(), LOCK_EX | LOCK_NB) == 0 && is_named(file, path)) ::unlink(path.c_str());
  }
}

SAMPAN_BODY void AtomicFile::create_temporary(const std::string& prefix, mode_t mode) {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    temporary_ = target_.parent_path() / detail::text(prefix, ::getpid(), "-", attempt);
    detail::Descriptor file(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file.is_open() && errno != EEXIST) detail::fail_call(name_, "write in its folder");
    // Until it is locked, another writer can take it for a leftover.
    if (!file.is_open() || (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) continue;
    if (!is_named(file, temporary_)) continue;
    file_ = std::move(file);
    return;
  }
  detail::fail_call(name_, "create a temporary file beside it", EEXIST);
}

SAMPAN_BODY bool AtomicFile::is_named(const detail::Descriptor& file, const std::filesystem::path& path) {
  struct stat held {};
  struct stat named {};
  return ::fstat(file.get(), &held) == 0 && ::lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

SAMPAN_BODY void AtomicFile::require_open() const {
  if (!file_.is_open()) detail::fail<IoError>(name_, ": this AtomicFile has already been committed, or has failed");
}

SAMPAN_BODY void AtomicFile::discard() noexcept {
  if (file_.is_open()) ::unlink(temporary_.c_str());
  file_ = {};
}

SAMPAN_BODY void AtomicFile::give_up(const char* action) {
  const int code = errno;
  discard();
  detail::fail_call(name_, action, code);
}

SAMPAN_BODY AtomicFile::~AtomicFile() { discard(); }

}  // namespace sampan::io
