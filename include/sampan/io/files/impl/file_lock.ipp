// The bodies of io/files/file_lock.hpp.
#pragma once

#include <sampan/io/files/file_lock.hpp>

namespace sampan::detail {

SAMPAN_BODY FileLock& FileLock::operator=(FileLock&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(file_, other.file_);
  std::swap(owner_, other.owner_);
  return *this;
}

SAMPAN_BODY FileLock::~FileLock() {
  if (is_held() && owner_ == ::getpid() && is_named(file_, path_)) ::unlink(path_.c_str());
}

SAMPAN_BODY FileLock FileLock::try_on(const std::filesystem::path& path) {
  FileLock lock;
  lock.path_ = std::filesystem::absolute(path);
  lock.owner_ = ::getpid();
  while (!lock.is_held()) {
    Descriptor file = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW);
    // In a shared folder it can be another user's.
    if (!file.is_open() && errno == EACCES) file = open_file(path, O_RDONLY | O_CREAT | O_NOFOLLOW);
    if (!file.is_open()) fail_call(display_name(path), "lock it");
    if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) break;
    // Its last holder may have removed it since it was opened.
    if (is_named(file, path)) lock.file_ = std::move(file);
  }
  return lock;
}

}  // namespace sampan::detail
