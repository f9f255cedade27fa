// Open files, their locks and their names. A call that fails returns false or a closed Descriptor, and sets errno.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/core/config.hpp>
#include <span>
#include <string>
#include <utility>

namespace sampan::detail {

/// Owns a file descriptor, or on Windows a handle.
class Descriptor {
 public:
#if defined(_WIN32)
  using Number = std::intptr_t;
#else
  using Number = int;
#endif

  Descriptor() = default;
  /// A negative number, as from a failed `open`, gives a closed one.
  explicit Descriptor(Number number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  Number get() const { return number_; }
  Number release() { return std::exchange(number_, -1); }

 private:
  Number number_ = -1;
};

enum class Opening : std::uint8_t {
  read,            ///< does not wait for the writer of a named pipe
  append,          ///< creates the file if need be
  create,          ///< fails with EEXIST if the name is taken
  create_private,  ///< the same, for a file that copy_access is to open to others
  existing,        ///< only to lock it; a symbolic link is refused
  any,             ///< the same, and creates it if need be
};

/// No child process inherits the file. Its number is never 0, 1 or 2, even if those are closed: the program's messages
/// would land in it.
Descriptor open_file(const std::filesystem::path& path, Opening opening);

/// The same, with a lock that ends when the file is closed. It fails with EBUSY if another has the lock, or has removed
/// the file meanwhile. Where the file system has no locks, everyone gets it, except with Opening::existing, which asks
/// whether the file has been abandoned.
Descriptor open_locked(const std::filesystem::path& path, Opening opening);

struct FileStatus {
  bool is_regular = false;
  bool is_folder = false;
  std::uint64_t size = 0;
};

std::optional<FileStatus> status_of(const Descriptor& file);

/// Whether `path` still leads to the open file.
bool is_named(const Descriptor& file, const std::filesystem::path& path);

/// How many bytes it has read: 0 at the end of the file, and -1 on failure. Several threads may read at once.
std::int64_t read_at(const Descriptor& file, std::uint64_t offset, std::span<std::byte> to);

bool write_all(const Descriptor& file, std::span<const std::byte> bytes);

/// Sets where the next write goes.
bool seek(const Descriptor& file, std::uint64_t offset);

/// Cuts the file to this length, and has the next write go there.
bool cut_to(const Descriptor& file, std::uint64_t length);

/// Returns once what was written is on the disk.
bool sync_file(const Descriptor& file);

/// The same for the names in a folder, where that is possible.
bool sync_folder(const std::filesystem::path& folder);

/// Replaces `to`, if there is such a file, in one step.
bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

bool remove_file(const std::filesystem::path& path);

/// Whether the user may not write the file, or nobody may. The second protects it from root too.
bool is_read_only(const std::filesystem::path& path);

/// Gives `file` the mode, group and access list of `model`, and its owner if the user may. Returns the group if it
/// decides who has access, and the user is not allowed to give a file to it.
std::optional<std::int64_t> copy_access(const std::filesystem::path& model, const Descriptor& file);

/// The path in UTF-8 on Windows, and elsewhere its own bytes. It takes any path, whatever the locale.
std::string utf8_of(const std::filesystem::path& path);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/core/os/impl/file_posix.ipp>
#include <sampan/core/os/impl/file_windows.ipp>
#endif
