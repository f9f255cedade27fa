// The IDX format of MNIST and its relatives: two zero bytes, the element type, the rank, then the extents and the
// elements, all big-endian.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/core/host_elements.hpp>
#include <sampan/io/files/foreign_format.hpp>
#include <sampan/io/files/unpacking_stream.hpp>
#include <sampan/tensor/tensor.hpp>
#include <string>

namespace sampan {
namespace io {

/// Options of read_idx.
struct IdxOptions {
  /// Files whose elements take more than this, unpacked, are refused.
  std::uint64_t max_bytes = std::uint64_t{1} << 30;
};

}  // namespace io

namespace detail {

class IdxFile {
 public:
  explicit IdxFile(const std::filesystem::path& path) : source_(path), stream_(source_) { read_extents(read_magic()); }

  Array read(DType dtype, const Dims& pattern, const io::IdxOptions& options);

 private:
  static std::optional<DType> dtype_for(char code);

  /// Returns the rank.
  int read_magic();

  void read_extents(int rank);

  /// Runs before anything is allocated.
  void check_claim(const io::IdxOptions& options);

  void check_length(std::uint64_t found) const;
  std::string claim() const;
  static void to_native_order(const Array& array);

  ByteSource source_;
  UnpackingStream stream_;
  DType dtype_ = DType::u8;
  Dims dims_;
  std::uint64_t bytes_ = 0;
};

}  // namespace detail

namespace io {

/// Reads an IDX file, plain or gzip whatever its name. Elements of another type than `T` are converted, without
/// scaling, if every one fits.
template <AnyShape S, Element T = std::uint8_t>
Tensor<S, T> read_idx(const std::filesystem::path& path, const IdxOptions& options = {}) {
  return detail::make_tensor<S, T, Cpu>({detail::IdxFile(path).read(dtype_of<T>, S::dims(), options)});
}

}  // namespace io
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/idx.ipp>
#endif
