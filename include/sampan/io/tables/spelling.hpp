// Two ways to write what a reader takes for one name.
#pragma once

#include <sampan/core/config.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

/// The same for names that differ only in letter case, in the spaces between their words, or in whether an accent is
/// part of its letter (Unicode's NFC and NFD). It knows the usual Latin, Greek and Cyrillic letters, kana and Hangul.
std::u32string folded(std::string_view name);

/// Also without full stops at its end: the same for two spellings of what is probably one class.
std::u32string loosely_spelt(std::string_view name);

/// For a message: what sets apart two names that are loosely spelt alike.
const char* spelling_difference(std::string_view one, std::string_view other);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/spelling.ipp>
#endif
