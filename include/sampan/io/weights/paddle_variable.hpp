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
  static Array read(const std::filesystem::path& path);

 private:
  static constexpr std::uint64_t preamble = 20;
  static constexpr std::uint64_t float32_type = 5;

  explicit PaddleVariable(const std::filesystem::path& path) : source_(path) {}

  std::uint64_t next_varint();
  Dims parse_description(std::uint64_t room);

  ByteSource source_;
  std::string message_;
  std::size_t position_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/paddle_variable.ipp>
#endif
