// A bitmap font for printable ASCII, so that captions need no font file.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <sampan/core/config.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

inline constexpr Index glyph_width = 5;
inline constexpr Index glyph_height = 9;  ///< seven rows above the baseline, and two below
inline constexpr Index glyph_advance = glyph_width + 1;

bool glyph_has_dot(char glyph, Index x, Index y);

/// One glyph for each character of UTF-8 text, and for each stray byte.
std::string glyphs_of(std::string_view utf8);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/font.ipp>
#endif
