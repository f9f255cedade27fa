// Reading tensors from a safetensors file, one at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <sampan/core/host_elements.hpp>
#include <sampan/io/weights/checksums.hpp>
#include <sampan/io/weights/safetensors_header.hpp>
#include <sampan/io/weights/shard_index.hpp>
#include <sampan/tensor/tensor.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

struct ReaderAccess;

/// Floating types convert into one another, and so do integers.
bool is_readable_as(const io::TensorInfo& tensor, DType wanted);

/// As in "float [64, 10]".
std::string describe(const io::TensorInfo& tensor);

}  // namespace detail

namespace io {

/// An open safetensors file whose header has been checked. Elements are read only when asked for, and several threads
/// may ask at once. A tensor that has a checksum is refused unless it matches.
class SafetensorsReader {
 public:
  /// Also takes an index of shards, which then read as one file, and a folder with a model.safetensors or its index. A
  /// shard's name must be relative and have no `..`, but links are followed, as Hugging Face's cache needs. A missing
  /// shard, a tensor that is not where the index says, and a tensor in two shards are refused. An index can have
  /// 100,000,000 bytes and 1,000,000 keys, and each shard stays open while the reader lives.
  explicit SafetensorsReader(const std::filesystem::path& path);
  /// A file's content, which must outlive the reader.
  explicit SafetensorsReader(std::span<const std::byte> bytes) : SafetensorsReader(detail::ByteSource(bytes)) {}
  explicit SafetensorsReader(std::vector<std::byte>&& bytes) = delete;

  /// Sorted by name.
  const std::vector<TensorInfo>& tensors() const { return header_.tensors; }
  /// Without the checksums, unless the file is a checkpoint.
  const Metadata& metadata() const { return header_.metadata; }

  /// Null if there is no such tensor.
  const TensorInfo* find(std::string_view name) const;

  /// A new tensor. Floating types convert into one another, and so do integers, if every value fits.
  template <AnyShape S, Element T = float, AnyDevice Device = Cpu>
  Tensor<S, T, Device> read(std::string_view name, Device device = {}) const {
    const detail::Array host = read_array(require(name, dtype_of<T>, S::dims()), dtype_of<T>, Cpu::memory());
    return detail::make_tensor<S, T, Device>({device.memory().is_host() ? host : host.copied_to(device.memory())});
  }

 private:
  explicit SafetensorsReader(detail::ByteSource source);
  void read_header();
  void open_shards(const std::filesystem::path& index_path);
  void take_checksums();
  void verify(const TensorInfo& tensor, const detail::Array& stored) const;
  const TensorInfo& require(std::string_view name, DType dtype, const Dims& pattern) const;
  detail::Array read_array(const TensorInfo& tensor, DType dtype, detail::Memory& host) const;

  detail::ByteSource source_;
  detail::safetensors::Header header_;
  Metadata checksums_;
  std::vector<SafetensorsReader> shards_;  // if the source is an index

  friend detail::ReaderAccess;
};

}  // namespace io

namespace detail {

/// For code that has no static types.
struct ReaderAccess {
  static const ByteSource& source(const io::SafetensorsReader& reader) { return reader.source_; }
  static io::SafetensorsReader open(ByteSource source) { return io::SafetensorsReader(std::move(source)); }
  /// Where a tensor's elements lie in the source of a checkpoint, which is never in shards.
  static std::uint64_t start_of(const io::SafetensorsReader& reader, const io::TensorInfo& tensor);
  /// Needs `is_readable_as(tensor, dtype)`, and a memory that is the host's.
  static Array read(const io::SafetensorsReader& reader, const io::TensorInfo& tensor, DType dtype, Memory& host);
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/safetensors_reader.ipp>
#endif
