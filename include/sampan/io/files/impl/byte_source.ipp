// The bodies of io/files/byte_source.hpp.
#pragma once

#include <sampan/io/files/byte_source.hpp>

namespace sampan::detail {

// O_NONBLOCK, or opening a named pipe would wait for a writer.
SAMPAN_BODY ByteSource::ByteSource(const std::filesystem::path& path)
    : name_(display_name(path)), file_(open_file(path, O_RDONLY | O_NONBLOCK)) {
  struct stat status {};
  if (!file_.is_open() || ::fstat(file_.get(), &status) != 0) fail_call(name_, "open it");
  if (!S_ISREG(status.st_mode)) {
    refuse("needs a regular file, but this is ", S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
}

SAMPAN_BODY void ByteSource::read(std::uint64_t offset, void* to, std::size_t count) const {
  if (!file_.is_open()) {
    if (count > 0) std::memcpy(to, memory_.data() + offset, count);
    return;
  }
  for (std::size_t done = 0; done < count;) {
    const ssize_t got =
        ::pread(file_.get(), static_cast<std::byte*>(to) + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) refuse("the file shrank while it was being read");
    if (got < 0 && errno != EINTR) fail_call(name_, "read it");
    if (got > 0) done += static_cast<std::size_t>(got);
  }
}

SAMPAN_BODY std::string ByteSource::read_text(std::uint64_t offset, std::size_t count) const {
  std::string out(std::min<std::uint64_t>(count, size_ - offset), '\0');
  read(offset, out.data(), out.size());
  return out;
}

SAMPAN_BODY ByteSource::ByteSource(std::span<const std::byte> bytes)
    : name_("<memory>"), memory_(bytes), size_(bytes.size()) {}

}  // namespace sampan::detail
