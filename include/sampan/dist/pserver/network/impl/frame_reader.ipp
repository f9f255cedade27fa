// The bodies of dist/pserver/network/frame_reader.hpp.
#pragma once

#include <sampan/dist/pserver/network/frame_reader.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY std::span<std::byte> FrameReader::wanted() {
  std::byte* const start = stage_ == Stage::payload ? payload_.data<std::byte>() : head_.data();
  return {start + have_, need_ - have_};
}

SAMPAN_BODY FrameReader::Step FrameReader::advance(std::size_t count) {
  have_ += count;
  if (stage_ == Stage::preamble) check_magic(head_.data(), have_);
  if (have_ < need_) return Step::more;
  switch (stage_) {
    case Stage::preamble:
      greeting_.version = decode_version(head_.data());
      if (greeting_.version != protocol_version) return Step::greeting;
      stage_ = Stage::greeting;
      need_ = Greeting::bytes;
      return Step::more;
    case Stage::greeting:
      greeting_ = decode_greeting(head_.data());
      expect(Stage::header, FrameHeader::bytes);
      return Step::greeting;
    case Stage::header:
      header_ = decode_header(head_.data());
      if (header_.payload_bytes > 0) return Step::header;
      break;
    case Stage::payload:
      break;
  }
  expect(Stage::header, FrameHeader::bytes);
  return Step::frame;
}

SAMPAN_BODY void FrameReader::place(Array room) {
  payload_ = std::move(room);
  expect(Stage::payload, header_.payload_bytes);
}

SAMPAN_BODY void FrameReader::expect(Stage stage, std::size_t count) {
  stage_ = stage;
  have_ = 0;
  need_ = count;
}

}  // namespace sampan::detail::pserver::network
