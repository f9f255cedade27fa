// The bodies of io/weights/paddle_variable.hpp.
#pragma once

#include <sampan/io/weights/paddle_variable.hpp>

namespace sampan::detail {

SAMPAN_BODY Array PaddleVariable::read(const std::filesystem::path& path) {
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

SAMPAN_BODY std::uint64_t PaddleVariable::next_varint() {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && position_ < message_.size(); shift += 7) {
    const auto byte = static_cast<unsigned char>(message_[position_++]);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  source_.refuse("its description is cut short or damaged");
}

SAMPAN_BODY Dims PaddleVariable::parse_description(std::uint64_t room) {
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

}  // namespace sampan::detail
