// Recognises what users hand over by mistake, so that a refusal can name the remedy.
#pragma once

#include <array>
#include <sampan/core/error.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

/// How many of a file's first bytes describe_foreign() wants.
inline constexpr std::size_t signature_bytes = 32;

/// What a file that starts with `head` seems to be.
std::string describe_foreign(std::string_view head);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/foreign_format.ipp>
#endif
