#pragma once

#include <string_view>

// The build reads the project's version from these three lines.
#define SAMPAN_VERSION_MAJOR 0
#define SAMPAN_VERSION_MINOR 2
#define SAMPAN_VERSION_PATCH 0

// Two levels, so that the arguments are expanded before they are quoted.
#define SAMPAN_DETAIL_QUOTE_VERSION(major, minor, patch) #major "." #minor "." #patch
#define SAMPAN_DETAIL_VERSION(major, minor, patch) SAMPAN_DETAIL_QUOTE_VERSION(major, minor, patch)

namespace sampan {

/// The library's version, as "major.minor.patch".
inline constexpr std::string_view version =
    SAMPAN_DETAIL_VERSION(SAMPAN_VERSION_MAJOR, SAMPAN_VERSION_MINOR, SAMPAN_VERSION_PATCH);

}  // namespace sampan

#undef SAMPAN_DETAIL_VERSION
#undef SAMPAN_DETAIL_QUOTE_VERSION
