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
  std::span<std::byte> wanted();

  /// Notes that `count` bytes of `wanted()` have been filled. Throws Broken.
  Step advance(std::size_t count);

  /// `room` is contiguous, on the host, and as large as the header says.
  void place(Array room);

  const Greeting& greeting() const { return greeting_; }
  const FrameHeader& header() const { return header_; }
  /// Absent if the frame has no bytes after its header.
  Array take_payload() { return std::exchange(payload_, {}); }

 private:
  enum class Stage : std::uint8_t { preamble, greeting, header, payload };

  void expect(Stage stage, std::size_t count);

  Stage stage_ = Stage::preamble;
  std::size_t have_ = 0;
  std::size_t need_ = Greeting::preamble_bytes;
  std::array<std::byte, Greeting::bytes> head_{};
  Greeting greeting_;
  FrameHeader header_;
  Array payload_;
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/frame_reader.ipp>
#endif
