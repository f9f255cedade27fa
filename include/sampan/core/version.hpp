#pragma once

#include <string_view>

// The build reads the project's version from these three lines.
#define SAMPAN_VERSION_MAJOR 0
#define SAMPAN_VERSION_MINOR 2
#define SAMPAN_VERSION_PATCH 0

// Two levels, so that the argument is expanded before it is quoted.
#define SAMPAN_DETAIL_QUOTE_AS_IS(number) #number
#define SAMPAN_DETAIL_QUOTE(number) SAMPAN_DETAIL_QUOTE_AS_IS(number)
#define SAMPAN_DETAIL_VERSION(dot)                                                        \
  SAMPAN_DETAIL_QUOTE(SAMPAN_VERSION_MAJOR) dot SAMPAN_DETAIL_QUOTE(SAMPAN_VERSION_MINOR) \
  dot SAMPAN_DETAIL_QUOTE(SAMPAN_VERSION_PATCH)

namespace sampan {

/// The library's version, as "major.minor.patch".
inline constexpr std::string_view version = SAMPAN_DETAIL_VERSION(".");

}  // namespace sampan
