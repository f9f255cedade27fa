// A file that is replaced whole or not at all.
#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <sampan/io/files/descriptor.hpp>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace sampan::detail {

/// A temporary file is named ".", its target's name, this, and the lowest number that no living writer has.
inline constexpr std::string_view partial_mark = ".sampan-partial-";

/// Where a write to `path` ends up: absolute, and past any symbolic links, even if nothing is there yet.
std::filesystem::path write_target(const std::filesystem::path& path);

}  // namespace sampan::detail

namespace sampan::io {

/// Writes to a hidden file beside `path`, which commit() renames to `path`. Until then, and after any failure, crash or
/// power cut, what was at `path` stays. Missing folders are created, and a symbolic link is written through. A file
/// that is replaced keeps its mode, group and access list. A read-only one is refused, and so is one whose group
/// decides access if the user is no member. What killed writes of the same path have left is removed.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();
  void write(std::span<const std::byte> bytes);

  /// Writes over the first bytes, as for a header that depends on what follows it. Only commit() may come after it.
  void rewrite_start(std::span<const std::byte> bytes);

  /// Returns once the new content is on the disk under its name.
  void commit();

 private:
  void create_folder(const std::filesystem::path& folder) const;
  void sync_folder(const std::filesystem::path& folder) const;

  /// A writer locks its temporary file, so one that can be locked was left by a process that died.
  static void remove_if_abandoned(const std::filesystem::path& temporary);

  void create_temporary(detail::Opening opening);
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
