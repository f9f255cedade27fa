// The files of Paddle's save_vars and save_persistables, which hold one tensor each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/tensor/tensor.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

/// The file is: a version (uint32, 0); a count of offset tables (uint64), which a weight has none of; another version;
/// the length (int32) of a Protocol Buffers message with the type (field 1) and the extents (field 2); that message;
/// the elements.
class PaddleVariable {
 public:
  /// Only float32 is read.
  static Array read(const std::filesystem::path& path) {
    PaddleVariable file(path);
    const ByteSource& source = file.source_;
    if (source.size() < preamble || source.read_text(0, 16) != std::string(16, '\0')) {
      source.refuse("it is no weight that Paddle saved as one file for each variable");
    }
    std::uint32_t length = 0;
    source.read(16, &length, sizeof length);
    if (length > 256 || preamble + length > source.size()) source.refuse("its description is cut short or damaged");
    file.message_ = source.read_text(preamble, length);
    const std::uint64_t bytes = source.size() - preamble - length;
    const Dims dims = file.parse_description(bytes / sizeof(float));
    if (static_cast<std::uint64_t>(dims.product()) * sizeof(float) != bytes) {
      source.refuse("it describes float32 ", dims, ", but holds ", bytes, " bytes of elements");
    }
    Array values(Cpu::memory(), DType::f32, dims);
    source.read(preamble + length, values.address(), values.bytes());
    return values;
  }

 private:
  static constexpr std::uint64_t preamble = 20;
  static constexpr std::uint64_t float32_type = 5;

  explicit PaddleVariable(const std::filesystem::path& path) : source_(path) {}

  std::uint64_t next_varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && position_ < message_.size(); shift += 7) {
      const auto byte = static_cast<unsigned char>(message_[position_++]);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    source_.refuse("its description is cut short or damaged");
  }

  Dims parse_description(std::uint64_t room) {
    constexpr std::uint64_t type_tag = 1 << 3;
    constexpr std::uint64_t extent_tag = 2 << 3;
    std::optional<std::uint64_t> type;
    Dims dims;
    double count = 1;
    while (position_ < message_.size()) {
      const std::uint64_t tag = next_varint();
      const std::uint64_t value = next_varint();
      if (tag == type_tag) {
        type = value;
      } else if (tag == extent_tag && value > 0 && dims.rank() < max_rank) {
        count *= static_cast<double>(value);
        dims.push_back(static_cast<Index>(value));
      } else {
        source_.refuse("its description is cut short or damaged");
      }
    }
    if (type != float32_type) source_.refuse("its elements are not float32, the only type that is read");
    if (count > static_cast<double>(room)) source_.refuse("it describes float32 ", dims, ", but is cut short");
    return dims;
  }

  ByteSource source_;
  std::string message_;
  std::size_t position_ = 0;
};

}  // namespace sampan::detail
