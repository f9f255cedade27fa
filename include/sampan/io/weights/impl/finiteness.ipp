// The bodies of io/weights/finiteness.hpp.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <sampan/io/weights/finiteness.hpp>
#include <sampan/io/weights/safetensors_header.hpp>

namespace sampan::detail {

/// Without its sign, a NaN's bits are above an infinity's, and those are above any number's.
template <class Bits>
Finiteness finiteness_of_bits(std::span<const std::byte> elements, Bits infinity) {
  constexpr auto without_sign = static_cast<Bits>(~std::uint64_t{0} >> (65 - 8 * sizeof(Bits)));
  Bits largest = 0;
  for (std::size_t at = 0; at < elements.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, elements.data() + at, sizeof bits);
    bits &= without_sign;
    if (bits > largest) largest = bits;
  }
  return largest < infinity ? Finiteness::finite : largest == infinity ? Finiteness::infinite : Finiteness::nan;
}

SAMPAN_BODY Finiteness finiteness_of(DType dtype, std::span<const std::byte> elements) {
  if (dtype == DType::f32) return finiteness_of_bits<std::uint32_t>(elements, 0x7f800000);
  if (dtype == DType::f64) return finiteness_of_bits<std::uint64_t>(elements, std::uint64_t{0x7ff} << 52);
  if (dtype == DType::bf16) return finiteness_of_bits<std::uint16_t>(elements, 0x7f80);
  if (dtype == DType::f16) return finiteness_of_bits<std::uint16_t>(elements, 0x7c00);
  return Finiteness::finite;
}

/// Of those tensors in a file that `wanted` names. Empty if it cannot be read as safetensors.
inline std::map<std::string, Finiteness> stored_finiteness(const std::filesystem::path& path,
                                                           const std::map<std::string, Finiteness>& wanted) {
  constexpr std::uint64_t piece_size = std::uint64_t{1} << 20;
  std::map<std::string, Finiteness> found;
  try {
    const ByteSource file(path);
    const safetensors::Header header = safetensors::read_header(file);
    for (const io::TensorInfo& tensor : header.tensors) {
      if (!tensor.dtype || !wanted.contains(tensor.name)) continue;
      Finiteness& worst = found[tensor.name];
      for (std::uint64_t done = 0; done < tensor.bytes; done += piece_size) {
        const std::string piece =
            file.read_text(header.data_start + tensor.offset + done, std::min(piece_size, tensor.bytes - done));
        worst = std::max(worst, finiteness_of(*tensor.dtype, std::as_bytes(std::span(piece))));
      }
    }
  } catch (const IoError&) {
    return {};
  }
  return found;
}

SAMPAN_BODY void require_as_finite(const std::map<std::string, Finiteness>& weights, const std::filesystem::path& old) {
  if (std::error_code absent; weights.empty() || file_size(old, absent) == 0 || absent) return;
  const std::map<std::string, Finiteness> stored = stored_finiteness(old, weights);
  for (const auto& [name, now] : weights) {
    const auto before = stored.find(name);
    if (now <= (before != stored.end() ? before->second : Finiteness::infinite)) continue;
    fail<ValueError>(display_name(old), ": it is kept, and nothing is saved, since ", in_quotes(name), " now holds ",
                     now == Finiteness::nan ? "NaN" : "an infinity",
                     "; go on from a saved file, or save elsewhere to look at these weights");
  }
}

}  // namespace sampan::detail
