// The bodies of io/files/descriptor.hpp.
#pragma once

#include <sampan/io/files/descriptor.hpp>

namespace sampan::detail {

SAMPAN_BODY Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

SAMPAN_BODY Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

SAMPAN_BODY Descriptor open_file(const std::filesystem::path& path, int flags, mode_t mode) {
  Descriptor file(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file.is_open() || file.get() > STDERR_FILENO) return file;
  return Descriptor(::fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

SAMPAN_BODY bool is_named(const Descriptor& file, const std::filesystem::path& path) {
  struct stat held {};
  struct stat named {};
  return ::fstat(file.get(), &held) == 0 && ::lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

SAMPAN_BODY bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
  return true;
}

SAMPAN_BODY std::string display_name(const std::filesystem::path& path) {
  return path.empty() ? "''" : printable(path.native(), 4096);
}

SAMPAN_BODY void fail_call(const std::string& file, const char* action, int code) {
  fail<IoError>(file, ": cannot ", action, ": ", std::generic_category().message(code));
}

}  // namespace sampan::detail
