// Which way a score improves.
#pragma once

#include <cstdint>

namespace sampan {

/// The `mode` of whatever follows a score: `min` for a loss, `max` for an accuracy.
enum class ScoreMode : std::uint8_t { min, max };

namespace detail {

/// Whether a series belies the mode that was assumed for it, by how far it has got from its first value: `gained` in
/// that direction, and `lost` in the other. A little is allowed for, since a loss can rise before it falls.
constexpr bool has_moved_wrong_way(double gained, double lost) { return lost > 3 * gained; }

}  // namespace detail
}  // namespace sampan
