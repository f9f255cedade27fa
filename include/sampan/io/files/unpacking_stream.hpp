// Reads bytes from front to back, unpacking them if they are gzip.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sampan/io/files/byte_source.hpp>
#include <vector>

namespace sampan::detail {

/// Built on inflate, because gzread can take a file that is cut within its checksum for a whole one.
class UnpackingStream {
 public:
  /// `source` must outlive the stream.
  explicit UnpackingStream(const ByteSource& source);
  UnpackingStream(const UnpackingStream&) = delete;
  UnpackingStream& operator=(const UnpackingStream&) = delete;
  ~UnpackingStream();

  bool is_packed() const { return is_packed_; }

  /// How many bytes were read: fewer than `count` only at the end, where the checksum has then been verified.
  std::size_t read(void* to, std::size_t count);

  /// Like read(), but keeps nothing.
  std::uint64_t skip(std::uint64_t count);

  void rewind();

 private:
  static constexpr std::size_t block = std::size_t{1} << 16;

  std::size_t take(void* to, std::size_t count);
  int check(int code) const;

  const ByteSource& source_;
  bool is_packed_;
  std::uint64_t position_ = 0;
  std::vector<Bytef> input_ = std::vector<Bytef>(is_packed_ ? block : 0);
  z_stream zlib_{};
  bool member_ended_ = false;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/unpacking_stream.ipp>
#endif
