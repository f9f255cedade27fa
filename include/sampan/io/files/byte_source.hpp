// Random access to the bytes of a file, or of a block of memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <sampan/io/files/descriptor.hpp>
#include <span>
#include <string>

namespace sampan::detail {

class ByteSource {
 public:
  explicit ByteSource(const std::filesystem::path& path);

  /// Borrows `bytes`.
  explicit ByteSource(std::span<const std::byte> bytes);

  const std::string& name() const { return name_; }
  std::uint64_t size() const { return size_; }

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail<IoError>(name_, ": ", pieces...);
  }

  /// The range must lie within size(). Several threads may read at once.
  void read(std::uint64_t offset, void* to, std::size_t count) const;

  /// Up to `count` bytes from `offset` on.
  std::string read_text(std::uint64_t offset, std::size_t count) const;

 private:
  std::string name_;
  Descriptor file_;
  std::span<const std::byte> memory_;
  std::uint64_t size_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/byte_source.ipp>
#endif
