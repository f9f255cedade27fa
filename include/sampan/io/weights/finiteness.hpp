// Keeps weights that have become infinite or NaN from replacing a file in which they are not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <sampan/core/element.hpp>
#include <span>
#include <string>

namespace sampan::detail {

/// The worst that a tensor's elements are, from good to bad.
enum class Finiteness : std::uint8_t { finite, infinite, nan };

Finiteness finiteness_of(DType dtype, std::span<const std::byte> elements);

/// Throws a ValueError if one of `weights` is worse than the tensor of that name in the file `old`, if there is such a
/// file. So a mask that has always held an infinity passes. Without a tensor to compare with, only NaN is refused.
void require_as_finite(const std::map<std::string, Finiteness>& weights, const std::filesystem::path& old);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/finiteness.ipp>
#endif
