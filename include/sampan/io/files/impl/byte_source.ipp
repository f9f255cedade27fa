// The bodies of io/files/byte_source.hpp.
#pragma once

#include <sampan/io/files/byte_source.hpp>

namespace sampan::detail {

SAMPAN_BODY ByteSource::ByteSource(const std::filesystem::path& path)
    : name_(display_name(path)), file_(open_file(path, Opening::read)) {
  const std::optional<FileStatus> status = file_.is_open() ? status_of(file_) : std::nullopt;
  if (!status) fail_call(name_, "open it");
  if (!status->is_regular) {
    refuse("needs a regular file, but this is ", status->is_folder ? "a folder" : "a pipe or a device");
  }
  size_ = status->size;
}

SAMPAN_BODY void ByteSource::read(std::uint64_t offset, void* to, std::size_t count) const {
  if (!file_.is_open()) {
    if (count > 0) std::memcpy(to, memory_.data() + offset, count);
    return;
  }
  for (std::size_t done = 0; done < count;) {
    const std::int64_t got = read_at(file_, offset + done, {static_cast<std::byte*>(to) + done, count - done});
    if (got == 0) refuse("the file shrank while it was being read");
    if (got < 0) fail_call(name_, "read it");
    done += static_cast<std::size_t>(got);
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
