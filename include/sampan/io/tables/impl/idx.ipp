// The bodies of io/tables/idx.hpp.
#pragma once

#include <sampan/io/tables/idx.hpp>

namespace sampan::detail {

SAMPAN_BODY Array IdxFile::read(DType dtype, const Dims& pattern, const io::IdxOptions& options) {
  if (!dims_agree(pattern, dims_)) source_.refuse("it holds ", dims_, ", but ", pattern_text(pattern), " is needed");
  check_claim(options);
  Array stored(Cpu::memory(), dtype_, dims_);
  const std::size_t got = stream_.read(stored.address(), bytes_);
  check_length(got + stream_.skip(1));
  to_native_order(stored);
  if (dtype == dtype_) return stored;
  Array converted(Cpu::memory(), dtype, dims_);
  if (const auto misfit = convert_elements(stored, converted)) source_.refuse(*misfit);
  return converted;
}

SAMPAN_BODY std::optional<DType> IdxFile::dtype_for(char code) {
  switch (code) {
    case 0x08:
      return DType::u8;
    case 0x09:
      return DType::i8;
    case 0x0b:
      return DType::i16;
    case 0x0c:
      return DType::i32;
    case 0x0d:
      return DType::f32;
    case 0x0e:
      return DType::f64;
    default:
      return std::nullopt;
  }
}

SAMPAN_BODY int IdxFile::read_magic() {
  std::string head(signature_bytes, '\0');
  head.resize(stream_.read(head.data(), 4));
  if (head.size() < 4 || head[0] != 0 || head[1] != 0 || !dtype_for(head[2])) {
    const std::size_t start = head.size();
    head.resize(signature_bytes);
    head.resize(start + stream_.read(head.data() + start, signature_bytes - start));
    source_.refuse("not an IDX file: ", stream_.is_packed() ? "once unpacked, " : "", describe_foreign(head));
  }
  dtype_ = *dtype_for(head[2]);
  const int rank = static_cast<unsigned char>(head[3]);
  if (rank > max_rank) source_.refuse("the header claims ", rank, " axes, but the limit is ", max_rank);
  return rank;
}

SAMPAN_BODY void IdxFile::read_extents(int rank) {
  for (int axis = 0; axis < rank; ++axis) {
    std::array<unsigned char, 4> digits{};
    if (stream_.read(digits.data(), digits.size()) < digits.size())
      source_.refuse("the file is cut short in its header");
    Index extent = 0;
    for (const unsigned char digit : digits) extent = extent << 8 | digit;
    dims_.push_back(extent);
  }
  try {
    bytes_ = static_cast<std::uint64_t>(checked_size(dims_)) * size_of(dtype_);
  } catch (const ShapeError& error) {
    source_.refuse("the header is damaged: ", error.what());
  }
}

SAMPAN_BODY void IdxFile::check_claim(const io::IdxOptions& options) {
  const std::uint64_t header_bytes = 4 + 4 * static_cast<std::uint64_t>(dims_.rank());
  if (!stream_.is_packed()) check_length(source_.size() - header_bytes);
  if (bytes_ > options.max_bytes) {
    source_.refuse(claim(), ", but the limit is ", options.max_bytes, "; if the file is sound, raise max_bytes");
  }
  // Only unpacking tells the true length. That is worth doing twice where the claim is large or unlikely.
  if (stream_.is_packed() && bytes_ > std::min<std::uint64_t>(64U << 20, 16 * source_.size())) {
    check_length(stream_.skip(bytes_ + 1));
    stream_.rewind();
    stream_.skip(header_bytes);
  }
}

SAMPAN_BODY void IdxFile::check_length(std::uint64_t found) const {
  if (found < bytes_) source_.refuse("the file is cut short: ", claim(), ", but only ", found, " follow");
  if (found > bytes_) source_.refuse(claim(), ", but more follow");
}

SAMPAN_BODY std::string IdxFile::claim() const {
  return text("the header claims ", name_of(dtype_), " ", dims_, ", or ", bytes_, " bytes");
}

SAMPAN_BODY void IdxFile::to_native_order(const Array& array) {
  const std::size_t width = size_of(array.dtype());
  if (width == 1 || std::endian::native == std::endian::big) return;
  auto* const end = array.data<std::byte>() + array.bytes();
  for (auto* element = array.data<std::byte>(); element != end; element += width)
    std::reverse(element, element + width);
}

}  // namespace sampan::detail
