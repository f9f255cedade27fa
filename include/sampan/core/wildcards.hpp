// Patterns for names, in which * stands for any text.
#pragma once

#include <cstddef>
#include <optional>
#include <sampan/core/config.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail {

/// What each * of `pattern` stands for, if `name` matches. Earlier ones take as little as they can.
std::optional<std::vector<std::string>> wildcards_of(std::string_view pattern, std::string_view name);

std::string with_wildcards(std::string_view pattern, const std::vector<std::string>& taken);
bool matches_pattern(std::string_view name, std::string_view pattern);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/wildcards.ipp>
#endif
