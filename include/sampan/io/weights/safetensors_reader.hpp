// Reading tensors from a safetensors file, one at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <sampan/core/host_elements.hpp>
#include <sampan/io/weights/safetensors_header.hpp>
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
inline bool is_readable_as(const io::TensorInfo& tensor, DType wanted) {
  return tensor.dtype && is_floating(*tensor.dtype) == is_floating(wanted);
}

/// As in "float [64, 10]".
inline std::string describe(const io::TensorInfo& tensor) {
  return text(tensor.dtype ? name_of(*tensor.dtype) : std::string_view(tensor.type_name), " ", tensor.dims);
}

}  // namespace detail

namespace io {

/// An open safetensors file whose header has been checked. Elements are read only when asked for, and several threads
/// may ask at once.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path) : SafetensorsReader(detail::ByteSource(path)) {}
  /// A file's content, which must outlive the reader.
  explicit SafetensorsReader(std::span<const std::byte> bytes) : SafetensorsReader(detail::ByteSource(bytes)) {}
  explicit SafetensorsReader(std::vector<std::byte>&& bytes) = delete;

  /// Sorted by name.
  const std::vector<TensorInfo>& tensors() const { return header_.tensors; }
  const Metadata& metadata() const { return header_.metadata; }

  /// Null if there is no such tensor.
  const TensorInfo* find(std::string_view name) const {
    const auto found = std::partition_point(tensors().begin(), tensors().end(),
                                            [&](const TensorInfo& tensor) { return tensor.name < name; });
    return found != tensors().end() && found->name == name ? &*found : nullptr;
  }

  /// A new tensor. Floating types convert into one another, and so do integers, if every value fits.
  template <AnyShape S, Element T = float, AnyDevice Device = Cpu>
  Tensor<S, T, Device> read(std::string_view name, Device device = {}) const {
    const detail::Array host = read_array(require(name, dtype_of<T>, S::dims()), dtype_of<T>, Cpu::memory());
    return detail::make_tensor<S, T, Device>({device.memory().is_host() ? host : host.copied_to(device.memory())});
  }

 private:
  explicit SafetensorsReader(detail::ByteSource source)
      : source_(std::move(source)), header_(detail::safetensors::read_header(source_)) {}

  const TensorInfo& require(std::string_view name, DType dtype, const Dims& pattern) const {
    const TensorInfo* const tensor = find(name);
    if (tensor == nullptr) source_.refuse("there is no tensor named ", detail::in_quotes(name));
    if (!detail::is_readable_as(*tensor, dtype) || !detail::dims_agree(pattern, tensor->dims)) {
      source_.refuse("the tensor ", detail::in_quotes(name), " is ", detail::describe(*tensor),
                     ", but was asked for as ", name_of(dtype), " ", detail::pattern_text(pattern));
    }
    return *tensor;
  }

  detail::Array read_array(const TensorInfo& tensor, DType dtype, detail::Memory& host) const {
    detail::Array stored(host, *tensor.dtype, tensor.dims);
    source_.read(header_.data_start + tensor.offset, stored.address(), stored.bytes());
    if (stored.dtype() == DType::boolean) {
      const std::span bytes(stored.data<unsigned char>(), stored.bytes());
      const auto bad = std::find_if(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte > 1; });
      if (bad != bytes.end()) {
        source_.refuse("in the tensor ", detail::in_quotes(tensor.name), ", element ", bad - bytes.begin(), " is ",
                       *bad, ", but a bool is 0 or 1");
      }
    }
    if (stored.dtype() == dtype) return stored;
    detail::Array converted(host, dtype, tensor.dims);
    if (const auto misfit = detail::convert_elements(stored, converted)) {
      source_.refuse("in the tensor ", detail::in_quotes(tensor.name), ", ", *misfit);
    }
    return converted;
  }

  detail::ByteSource source_;
  detail::safetensors::Header header_;

  friend detail::ReaderAccess;
};

}  // namespace io

namespace detail {

/// For code that has no static types.
struct ReaderAccess {
  static const ByteSource& source(const io::SafetensorsReader& reader) { return reader.source_; }
  static io::SafetensorsReader open(ByteSource source) { return io::SafetensorsReader(std::move(source)); }
  /// Where a tensor's elements lie in the source.
  static std::uint64_t start_of(const io::SafetensorsReader& reader, const io::TensorInfo& tensor) {
    return reader.header_.data_start + tensor.offset;
  }
  /// Needs `is_readable_as(tensor, dtype)`, and a memory that is the host's.
  static Array read(const io::SafetensorsReader& reader, const io::TensorInfo& tensor, DType dtype, Memory& host) {
    return reader.read_array(tensor, dtype, host);
  }
};

}  // namespace detail
}  // namespace sampan
