// An owned file descriptor, and errors from the system calls on one.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <sampan/core/error.hpp>
#include <sampan/io/files/printable.hpp>
#include <span>
#include <string>
#include <system_error>
#include <utility>

namespace sampan::detail {

class Descriptor {
 public:
  Descriptor() = default;
  /// A negative number, as from a failed `open`, gives a closed one.
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// `open`, with O_CLOEXEC. The result is never 0, 1 or 2, even if those are closed: the program's messages would land
/// in the file. On failure it is closed, and errno says why.
Descriptor open_file(const std::filesystem::path& path, int flags, mode_t mode = 0666);

/// Whether `path` still leads to the open file.
bool is_named(const Descriptor& file, const std::filesystem::path& path);

/// Returns false, with errno set, if not all could be written.
bool write_all(const Descriptor& file, std::span<const std::byte> bytes);

/// A path as messages show it.
std::string display_name(const std::filesystem::path& path);

[[noreturn]] void fail_call(const std::string& file, const char* action, int code = errno);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/descriptor.ipp>
#endif
