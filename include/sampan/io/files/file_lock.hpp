// Keeps a second process away from what one is writing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <sampan/core/os/process.hpp>
#include <sampan/io/files/descriptor.hpp>

namespace sampan::detail {

/// An empty file that is locked while this lives, and then removed. The lock also ends with its process.
class FileLock {
 public:
  FileLock() = default;
  FileLock(FileLock&&) noexcept = default;
  FileLock& operator=(FileLock&& other) noexcept;
  ~FileLock();

  /// The result is not held if another has the lock. Where the file system has no locks, everyone gets it.
  static FileLock try_on(const std::filesystem::path& path);

  bool is_held() const { return file_.is_open(); }

 private:
  std::filesystem::path path_;
  Descriptor file_;
  std::int64_t owner_ = 0;  ///< a forked child must not remove its parent's file
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/file_lock.ipp>
#endif
