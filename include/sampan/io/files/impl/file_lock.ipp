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
  if (is_held() && owner_ == process_id() && is_named(file_, path_)) remove_file(path_);
}

SAMPAN_BODY FileLock FileLock::try_on(const std::filesystem::path& path) {
  FileLock lock;
  lock.path_ = std::filesystem::absolute(path);
  lock.owner_ = process_id();
  lock.file_ = open_locked(path, Opening::any);
  if (!lock.is_held() && errno != EBUSY) fail_call(display_name(path), "lock it");
  return lock;
}

}  // namespace sampan::detail
