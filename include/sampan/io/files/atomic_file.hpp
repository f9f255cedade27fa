// A file that is replaced whole or not at all.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <sampan/io/files/descriptor.hpp>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace sampan::detail {

/// A temporary file is named ".", its target's name, this, and two numbers.
inline constexpr std::string_view partial_mark = ".sampan-partial-";

}  // namespace sampan::detail

namespace sampan::io {

/// Writes to a hidden file beside `path`, which commit() renames to `path`. Until then, and after any failure, crash or
/// power cut, what was at `path` stays. Missing folders are created, and a symbolic link is written through.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();
  void write(std::span<const std::byte> bytes);

  /// Returns once the new content is on the disk under its name.
  void commit();

 private:
  std::filesystem::path resolve(const std::filesystem::path& given) const;
  void create_folder(const std::filesystem::path& folder) const;
  void sync_folder(const std::filesystem::path& folder) const;

  /// A writer locks its temporary file, so one that can be locked was left by a process that died.
  void remove_leftovers(const std::string& prefix) const;

  void create_temporary(const std::string& prefix, mode_t mode);
  static bool is_named(const detail::Descriptor& file, const std::filesystem::path& path);
  void require_open() const;
  void discard() noexcept;
  [[noreturn]] void give_up(const char* action);

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  detail::Descriptor file_;
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/atomic_file.ipp>
#endif
