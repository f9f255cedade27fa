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
  explicit UnpackingStream(const ByteSource& source)
      : source_(source), is_packed_(source.read_text(0, 2) == "\x1f\x8b") {
    constexpr int gzip_wrapper = 16;
    check(inflateInit2(&zlib_, gzip_wrapper + MAX_WBITS));
  }
  UnpackingStream(const UnpackingStream&) = delete;
  UnpackingStream& operator=(const UnpackingStream&) = delete;
  ~UnpackingStream() { inflateEnd(&zlib_); }

  bool is_packed() const { return is_packed_; }

  /// How many bytes were read: fewer than `count` only at the end, where the checksum has then been verified.
  std::size_t read(void* to, std::size_t count) {
    if (!is_packed_) return take(to, count);
    std::size_t done = 0;
    while (done < count) {
      if (zlib_.avail_in == 0) {
        zlib_.next_in = input_.data();
        zlib_.avail_in = static_cast<uInt>(take(input_.data(), input_.size()));
      }
      // Several gzip members can follow one another.
      if (member_ended_ && zlib_.avail_in == 0) break;
      if (member_ended_) inflateReset(&zlib_);
      const auto wanted = static_cast<uInt>(std::min<std::size_t>(count - done, 1U << 30));
      zlib_.next_out = static_cast<Bytef*>(to) + done;
      zlib_.avail_out = wanted;
      member_ended_ = check(inflate(&zlib_, Z_NO_FLUSH)) == Z_STREAM_END;
      done += wanted - zlib_.avail_out;
    }
    return done;
  }

  /// Like read(), but keeps nothing.
  std::uint64_t skip(std::uint64_t count) {
    std::vector<std::byte> buffer(std::min<std::uint64_t>(count, block));
    std::uint64_t done = 0;
    while (const std::size_t got = read(buffer.data(), std::min<std::uint64_t>(buffer.size(), count - done)))
      done += got;
    return done;
  }

  void rewind() {
    position_ = 0;
    zlib_.avail_in = 0;
    member_ended_ = true;
  }

 private:
  static constexpr std::size_t block = std::size_t{1} << 16;

  std::size_t take(void* to, std::size_t count) {
    const std::size_t available = std::min<std::uint64_t>(count, source_.size() - position_);
    source_.read(position_, to, available);
    position_ += available;
    return available;
  }

  int check(int code) const {
    if (code == Z_OK || code == Z_STREAM_END) return code;
    if (code == Z_MEM_ERROR) fail<OutOfMemory>(source_.name(), ": no memory is left to unpack it");
    if (code == Z_BUF_ERROR)
      source_.refuse("the file is cut short: its gzip data stops after ", source_.size(), " bytes");
    source_.refuse("its gzip data is damaged (", zlib_.msg != nullptr ? zlib_.msg : zError(code), ")");
  }

  const ByteSource& source_;
  bool is_packed_;
  std::uint64_t position_ = 0;
  std::vector<Bytef> input_ = std::vector<Bytef>(block);
  z_stream zlib_{};
  bool member_ended_ = false;
};

}  // namespace sampan::detail
