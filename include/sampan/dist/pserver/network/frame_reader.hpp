// Turns the bytes of one connection, in pieces of any size, into a greeting and frames.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <sampan/dist/pserver/network/greeting.hpp>
#include <span>
#include <utility>

namespace sampan::detail::pserver::network {

/// It allocates nothing: its user gives it room for each payload, once the header has been checked.
class FrameReader {
 public:
  enum class Step : std::uint8_t {
    more,
    greeting,  ///< if its version is another, nothing else of it is known, and nothing more can be read
    header,    ///< of a frame with a payload: call `place`
    frame
  };

  /// Where the next bytes belong.
  std::span<std::byte> wanted() {
    std::byte* const start = stage_ == Stage::payload ? payload_.data<std::byte>() : head_.data();
    return {start + have_, need_ - have_};
  }

  /// Notes that `count` bytes of `wanted()` have been filled. Throws Broken.
  Step advance(std::size_t count) {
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

  /// `room` is contiguous, on the host, and as large as the header says.
  void place(Array room) {
    payload_ = std::move(room);
    expect(Stage::payload, header_.payload_bytes);
  }

  const Greeting& greeting() const { return greeting_; }
  const FrameHeader& header() const { return header_; }
  /// Absent if the frame has no bytes after its header.
  Array take_payload() { return std::exchange(payload_, {}); }

 private:
  enum class Stage : std::uint8_t { preamble, greeting, header, payload };

  void expect(Stage stage, std::size_t count) {
    stage_ = stage;
    have_ = 0;
    need_ = count;
  }

  Stage stage_ = Stage::preamble;
  std::size_t have_ = 0;
  std::size_t need_ = Greeting::preamble_bytes;
  std::array<std::byte, Greeting::bytes> head_{};
  Greeting greeting_;
  FrameHeader header_;
  Array payload_;
};

}  // namespace sampan::detail::pserver::network
