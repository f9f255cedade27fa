// libjpeg-turbo's headers, and what its reader and its writer share.
#pragma once

#include <array>
#include <cstdio>
#include <string>

// In this order, and after <cstdio>: neither includes what it needs.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace sampan::detail {

/// Owns a compressor or a decompressor, whether or not it was ever created.
template <class State>
struct JpegHandle : State {
  JpegHandle() : State{} {}
  JpegHandle(const JpegHandle&) = delete;
  JpegHandle& operator=(const JpegHandle&) = delete;
  ~JpegHandle() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<State*>(this))); }
};

inline std::string jpeg_message(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  return message.data();
}

}  // namespace sampan::detail
