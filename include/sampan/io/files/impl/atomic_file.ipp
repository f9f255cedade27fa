// The bodies of io/files/atomic_file.hpp.
#pragma once

#include <sampan/io/files/atomic_file.hpp>

#if defined(__linux__)
#include <sys/xattr.h>
#endif

namespace sampan::detail {

SAMPAN_BODY bool is_read_only(const std::filesystem::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return false;
  return (status.st_mode & 0222) == 0 ||
         (::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES);
}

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

SAMPAN_BODY bool copy_access(const std::filesystem::path& model, const Descriptor& file) {
  struct stat old {};
  struct stat made {};
  if (::stat(model.c_str(), &old) != 0 || ::fstat(file.get(), &made) != 0) return true;
  const bool has_group = ::fchown(file.get(), old.st_uid, old.st_gid) == 0 || made.st_gid == old.st_gid ||
                         ::fchown(file.get(), made.st_uid, old.st_gid) == 0;
  // Some file systems have no modes or access lists, so failure is no error.
  ::fchmod(file.get(), old.st_mode & 0777);
#if defined(__linux__)
  const char* const name = "system.posix_acl_access";
  std::string list(4096, '\0');
  const ssize_t length = ::getxattr(model.c_str(), name, list.data(), list.size());
  if (length > 0) ::fsetxattr(file.get(), name, list.data(), static_cast<std::size_t>(length), 0);
#endif
  return has_group || (old.st_mode >> 3 & 7) == (old.st_mode & 7);
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY AtomicFile::AtomicFile(const std::filesystem::path& path)
    : name_(detail::display_name(path)), target_(detail::write_target(path)) {
  struct stat old {};
  const bool replaces = ::stat(target_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) detail::fail_call(name_, "write it");
  if (!target_.has_filename() || (replaces && !S_ISREG(old.st_mode))) {
    detail::fail<IoError>(name_, ": cannot write it: needs the path of a regular file, not of a folder or a device");
  }
  if (detail::is_read_only(target_)) {
    detail::fail<IoError>(name_, ": cannot write it: the file is read-only; make it writable, or choose another path");
  }
  create_folder(target_.parent_path());
  create_temporary(replaces ? 0600 : 0666);
  if (replaces && !detail::copy_access(target_, file_)) {
    discard();
    detail::fail<IoError>(name_, ": cannot replace it without taking it from its group, ", old.st_gid,
                          ", of which this user is no member; choose another path");
  }
}

SAMPAN_BODY void AtomicFile::write(std::span<const std::byte> bytes) {
  require_open();
  if (!detail::write_all(file_, bytes)) give_up("write it");
}

SAMPAN_BODY void AtomicFile::rewrite_start(std::span<const std::byte> bytes) {
  require_open();
  if (::lseek(file_.get(), 0, SEEK_SET) != 0) give_up("write it");
  write(bytes);
}

SAMPAN_BODY void AtomicFile::commit() {
  require_open();
  if (::fsync(file_.get()) != 0) give_up("write it");
  // Where machines do not see each other's locks, another writer can have taken the name.
  errno = ESTALE;
  if (!detail::is_named(file_, temporary_) || ::rename(temporary_.c_str(), target_.c_str()) != 0) give_up("replace it");
  file_ = {};
  sync_folder(target_.parent_path());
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
  const detail::Descriptor handle = detail::open_file(folder, O_RDONLY | O_DIRECTORY);
  if (handle.is_open() && ::fsync(handle.get()) != 0 && errno != EINVAL) detail::fail_call(name_, "sync its folder");
}

SAMPAN_BODY void AtomicFile::remove_if_abandoned(const std::filesystem::path& temporary) {
  const detail::Descriptor file = detail::open_file(temporary, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  if (file.is_open() && ::flock(file.get(), LOCK_EX | LOCK_NB) == 0 && detail::is_named(file, temporary)) {
    ::unlink(temporary.c_str());
  }
}

// Leftovers are looked for by name, since listing the folder would make each save as slow as the folder is large.
SAMPAN_BODY void AtomicFile::create_temporary(mode_t mode) {
  constexpr int always_cleared = 8;
  // Shortened, so that it fits wherever the target's own name does.
  const std::string prefix = detail::text(".", target_.filename().native().substr(0, 200), detail::partial_mark);
  for (int number = 0; !file_.is_open() || number < always_cleared; ++number) {
    if (number == 1000) detail::fail_call(name_, "create a temporary file beside it", EEXIST);
    const std::filesystem::path candidate = target_.parent_path() / detail::text(prefix, number);
    remove_if_abandoned(candidate);
    if (file_.is_open()) continue;
    detail::Descriptor file = detail::open_file(candidate, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (!file.is_open() && errno != EEXIST) detail::fail_call(name_, "write in its folder");
    // Until it is locked, another writer can take it for a leftover.
    if (!file.is_open() || (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) continue;
    if (!detail::is_named(file, candidate)) continue;
    temporary_ = candidate;
    file_ = std::move(file);
  }
}

SAMPAN_BODY void AtomicFile::require_open() const {
  if (!file_.is_open()) detail::fail<IoError>(name_, ": this AtomicFile has already been committed, or has failed");
}

SAMPAN_BODY void AtomicFile::discard() noexcept {
  if (file_.is_open() && detail::is_named(file_, temporary_)) ::unlink(temporary_.c_str());
  file_ = {};
}

SAMPAN_BODY void AtomicFile::give_up(const char* action) {
  const int code = errno;
  discard();
  detail::fail_call(name_, action, code);
}

SAMPAN_BODY AtomicFile::~AtomicFile() { discard(); }

}  // namespace sampan::io
