// The bodies of io/files/unpacking_stream.hpp.
#pragma once

#include <sampan/io/files/unpacking_stream.hpp>

namespace sampan::detail {

SAMPAN_BODY UnpackingStream::UnpackingStream(const ByteSource& source)
    : source_(source), is_packed_(source.read_text(0, 2) == "\x1f\x8b") {
  constexpr int gzip_wrapper = 16;
  check(inflateInit2(&zlib_, gzip_wrapper + MAX_WBITS));
}

SAMPAN_BODY std::size_t UnpackingStream::read(void* to, std::size_t count) {
  if (!is_packed_) return take(to, count);
  std::size_t done = 0;
  while (done < count) {
    if (zlib_.avail_in == 0) {
      zlib_.next_in = input_.data();
      zlib_.avail_in = static_cast<uInt>(take(input_.data(), input_.size()));
    }
    // Several gzip members can follow one another.
    if (member_ended_ && zlib_.avail_in == 0) break;
    // Tapes and block devices pad a file with zeros, and no member starts with one.
    if (member_ended_ && *zlib_.next_in == 0) {
      ++zlib_.next_in;
      --zlib_.avail_in;
      continue;
    }
    if (member_ended_) inflateReset(&zlib_);
    const auto wanted = static_cast<uInt>(std::min<std::size_t>(count - done, 1U << 30));
    zlib_.next_out = static_cast<Bytef*>(to) + done;
    zlib_.avail_out = wanted;
    member_ended_ = check(inflate(&zlib_, Z_NO_FLUSH)) == Z_STREAM_END;
    done += wanted - zlib_.avail_out;
  }
  return done;
}

SAMPAN_BODY std::uint64_t UnpackingStream::skip(std::uint64_t count) {
  std::vector<std::byte> buffer(std::min<std::uint64_t>(count, block));
  std::uint64_t done = 0;
  while (const std::size_t got = read(buffer.data(), std::min<std::uint64_t>(buffer.size(), count - done))) done += got;
  return done;
}

SAMPAN_BODY void UnpackingStream::rewind() {
  position_ = 0;
  zlib_.avail_in = 0;
  member_ended_ = true;
}

SAMPAN_BODY std::size_t UnpackingStream::take(void* to, std::size_t count) {
  const std::size_t available = std::min<std::uint64_t>(count, source_.size() - position_);
  source_.read(position_, to, available);
  position_ += available;
  return available;
}

SAMPAN_BODY int UnpackingStream::check(int code) const {
  if (code == Z_OK || code == Z_STREAM_END) return code;
  if (code == Z_MEM_ERROR) fail<OutOfMemory>(source_.name(), ": no memory is left to unpack it");
  if (code == Z_BUF_ERROR)
    source_.refuse("the file is cut short: its gzip data stops after ", source_.size(), " bytes");
  source_.refuse("its gzip data is damaged (", zlib_.msg != nullptr ? zlib_.msg : zError(code), ")");
}

SAMPAN_BODY UnpackingStream::~UnpackingStream() { inflateEnd(&zlib_); }

}  // namespace sampan::detail
