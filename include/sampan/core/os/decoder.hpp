// The system's conversion of other encodings to UTF-8.
#pragma once

#include <cstddef>
#include <functional>
#include <sampan/core/config.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

/// Appends the front of `bytes` to `out` in UTF-8, and returns how many of them it has used. It stops before a
/// character that is wrong or cut short. Given no bytes, it gives up a letter that it has held for a possible accent.
using Decoder = std::function<std::size_t(std::string_view bytes, std::string& out)>;

/// Empty if the system knows no such encoding.
Decoder decoder_for(const std::string& encoding);

/// For a message: which names decoder_for takes.
const char* known_encodings();

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/core/os/impl/decoder_posix.ipp>
#include <sampan/core/os/impl/decoder_windows.ipp>
#endif
