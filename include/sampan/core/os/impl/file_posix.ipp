// The bodies of core/os/file.hpp, for Linux and macOS.
#pragma once

#if !defined(_WIN32)

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <sampan/core/os/file.hpp>

#if defined(__linux__)
#include <sys/xattr.h>
#endif

namespace sampan::detail {

/// macOS refuses a read or a write of 2 GiB.
inline constexpr std::size_t most_bytes_at_once = std::size_t{1} << 30;

/// Never 0 to 2, or what the program prints to a closed standard stream would land in the file.
inline Descriptor open_with_flags(const std::filesystem::path& path, int flags, mode_t mode = 0666) {
  Descriptor file(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file.is_open() || file.get() > STDERR_FILENO) return file;
  return Descriptor(::fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

SAMPAN_BODY Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

SAMPAN_BODY Descriptor open_file(const std::filesystem::path& path, Opening opening) {
  if (opening == Opening::read) return open_with_flags(path, O_RDONLY | O_NONBLOCK);
  if (opening == Opening::append) return open_with_flags(path, O_WRONLY | O_CREAT | O_APPEND);
  if (opening == Opening::existing) return open_with_flags(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  if (opening == Opening::any) {
    Descriptor file = open_with_flags(path, O_RDWR | O_CREAT | O_NOFOLLOW);
    if (file.is_open() || errno != EACCES) return file;
    // In a shared folder it can be another user's.
    return open_with_flags(path, O_RDONLY | O_CREAT | O_NOFOLLOW);
  }
  return open_with_flags(path, O_WRONLY | O_CREAT | O_EXCL, opening == Opening::create_private ? 0600 : 0666);
}

SAMPAN_BODY Descriptor open_locked(const std::filesystem::path& path, Opening opening) {
  while (true) {
    Descriptor file = open_file(path, opening);
    if (!file.is_open()) return file;
    if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || opening == Opening::existing)) break;
    // Until it was locked, its last holder could remove it, or a writer take it for a leftover.
    if (is_named(file, path)) return file;
    if (opening != Opening::any) break;
  }
  errno = EBUSY;
  return {};
}

SAMPAN_BODY std::optional<FileStatus> status_of(const Descriptor& file) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) return std::nullopt;
  return FileStatus{S_ISREG(status.st_mode), S_ISDIR(status.st_mode), static_cast<std::uint64_t>(status.st_size)};
}

SAMPAN_BODY bool is_named(const Descriptor& file, const std::filesystem::path& path) {
  struct stat held {};
  struct stat named {};
  errno = ESTALE;
  return ::fstat(file.get(), &held) == 0 && ::lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

SAMPAN_BODY std::int64_t read_at(const Descriptor& file, std::uint64_t offset, std::span<std::byte> to) {
  while (true) {
    const ssize_t got =
        ::pread(file.get(), to.data(), std::min(to.size(), most_bytes_at_once), static_cast<off_t>(offset));
    if (got >= 0 || errno != EINTR) return got;
  }
}

SAMPAN_BODY bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), std::min(bytes.size(), most_bytes_at_once));
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
  return true;
}

SAMPAN_BODY bool seek(const Descriptor& file, std::uint64_t offset) {
  return ::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) >= 0;
}

SAMPAN_BODY bool cut_to(const Descriptor& file, std::uint64_t length) {
  return ::ftruncate(file.get(), static_cast<off_t>(length)) == 0 && seek(file, length);
}

SAMPAN_BODY bool sync_file(const Descriptor& file) {
#if defined(F_FULLFSYNC)
  // On macOS, fsync leaves the data in the drive's cache.
  if (::fcntl(file.get(), F_FULLFSYNC) == 0) return true;
#endif
  return ::fsync(file.get()) == 0;
}

SAMPAN_BODY bool sync_folder(const std::filesystem::path& folder) {
  // A folder can be writable but not readable, and not every file system can sync one.
  const Descriptor handle = open_with_flags(folder, O_RDONLY | O_DIRECTORY);
  return !handle.is_open() || sync_file(handle) || errno == EINVAL;
}

SAMPAN_BODY bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return ::rename(from.c_str(), to.c_str()) == 0;
}

SAMPAN_BODY bool remove_file(const std::filesystem::path& path) { return ::unlink(path.c_str()) == 0; }

SAMPAN_BODY bool is_read_only(const std::filesystem::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return false;
  return (status.st_mode & 0222) == 0 ||
         (::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES);
}

SAMPAN_BODY std::optional<std::int64_t> copy_access(const std::filesystem::path& model, const Descriptor& file) {
  struct stat old {};
  struct stat made {};
  if (::stat(model.c_str(), &old) != 0 || ::fstat(file.get(), &made) != 0) return std::nullopt;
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
  if (has_group || (old.st_mode >> 3 & 7) == (old.st_mode & 7)) return std::nullopt;
  return old.st_gid;
}

SAMPAN_BODY std::string utf8_of(const std::filesystem::path& path) { return path.native(); }

}  // namespace sampan::detail

#endif
