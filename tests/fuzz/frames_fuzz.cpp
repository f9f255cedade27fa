// The decoder of greetings and frames: it accepts only what the encoder writes, however the bytes are cut up.
#include <algorithm>
#include <array>
#include <sampan/dist/pserver/network/frame_reader.hpp>

#include "fuzzing.hpp"

namespace {

using namespace sampan::detail::pserver;
using namespace sampan::detail::pserver::network;
using namespace sampan::test::fuzzing;

constexpr Greeting trainer{.trainer = 1, .trainers = 2, .servers = 1, .deadline_ms = 1000, .identity = 5};

template <class Part>
std::string bytes_of(const Part& part) {
  const auto bytes = encode(part);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<std::string> sound_streams() {
  Greeting server = trainer;
  server.from_server = server.accepted = true;
  return {bytes_of(trainer) + bytes_of(FrameHeader{FrameType::message, true, 3, 5, 1, 0, {1, -2, 3}}) + "12345" +
              bytes_of(FrameHeader{}) + bytes_of(FrameHeader{FrameType::goodbye, false, 0, 0, 2, 1}),
          bytes_of(server) + bytes_of(FrameHeader{FrameType::message, true, 1, 0, 1}) +
              bytes_of(FrameHeader{FrameType::goodbye, true, 0, 4, 2}) + "full",
          bytes_of(Greeting{.from_server = true}) + bytes_of(FrameHeader{FrameType::dismissal, true, 0, 2}) + "no"};
}

struct Reading {
  std::string encoded_again;
  std::string fault;

  bool operator==(const Reading&) const = default;
};

Reading read_in_pieces(std::string_view input, std::size_t piece) {
  Reading reading;
  FrameReader reader;
  try {
    while (!input.empty()) {
      const std::size_t count = std::min({piece, input.size(), reader.wanted().size()});
      require(count > 0, "the reader wants bytes");
      std::memcpy(reader.wanted().data(), input.data(), count);
      input.remove_prefix(count);
      const FrameReader::Step step = reader.advance(count);
      if (step == FrameReader::Step::greeting) {
        reading.fault = difference(reader.greeting(), trainer);
        if (reader.greeting().version != protocol_version) break;
        reading.encoded_again += bytes_of(reader.greeting());
      } else if (step == FrameReader::Step::header) {
        const FrameHeader& header = reader.header();
        require(header.payload_bytes <= (header.type == FrameType::message ? most_payload_bytes : most_text_bytes),
                "a payload is within its limit");
        if (header.payload_bytes > input.size()) break;
        reader.place(fresh_bytes(header.payload_bytes));
      } else if (step == FrameReader::Step::frame) {
        reading.encoded_again += bytes_of(reader.header());
        const sampan::detail::Array payload = reader.take_payload();
        if (payload.defined()) reading.encoded_again.append(payload.data<char>(), payload.bytes());
      }
    }
  } catch (const Broken& fault) {
    reading.fault = fault.what();
    require_printable(reading.fault);
  }
  return reading;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (const std::string& stream : sound_streams()) {
    require(read_in_pieces(stream, 1).encoded_again == stream, "a sound stream is read to its end");
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  static const std::vector<std::string> sound = sound_streams();
  return mutate(sound, data, size, most, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = as_text(data, size);
  const Reading whole = read_in_pieces(input, size);
  require(input.starts_with(whole.encoded_again), "what is accepted is what the encoder writes");
  require(whole == read_in_pieces(input, 5 + size % 13), "the size of the pieces does not matter");
  return 0;
}
// NOLINTEND(readability-identifier-naming)
