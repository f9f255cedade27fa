// Writing tensors as a safetensors file.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <sampan/core/host_elements.hpp>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/io/weights/checksums.hpp>
#include <sampan/io/weights/finiteness.hpp>
#include <sampan/tensor/tensor.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

struct WriterAccess;

}  // namespace detail

namespace io {

/// Collects named tensors and metadata, then writes them, with checksums. It holds handles, not copies, so a tensor
/// must keep its values until it has been written. The same content always gives the same bytes.
class SafetensorsWriter {
 public:
  /// Takes the file's bytes in order, a piece at a time.
  using Sink = std::function<void(std::span<const std::byte>)>;

  template <AnyTensor X>
  void add(const std::string& name, const X& tensor) {
    const detail::Array& array = detail::value_of(tensor).array;
    if constexpr (std::same_as<detail::DeviceOf<X>, Cpu>) {
      add_entry(name, {array, {}});
    } else {
      add_entry(name, {detail::contiguous<detail::ElementOf<X>>(tensor.device(), array), {}});
    }
  }

  void set_metadata(const std::string& key, const std::string& value);

  /// Replaces `path` as an AtomicFile does.
  void save(const std::filesystem::path& path) const;

  std::vector<std::byte> to_bytes() const;

  /// Passes over each tensor twice, since the header comes first and holds the checksums.
  void write(const Sink& sink) const;

 private:
  struct Entry {
    /// With any strides on the host, and contiguous on other devices.
    detail::Array array;
    /// The permutation to apply; empty for none.
    Dims file_axes;
    /// Whether it is a model's, and so must not replace a file in which it is finite unless it is too.
    bool is_weight = false;

    detail::Array as_in_file(const detail::Array& values) const;
  };
  using Named = std::pair<const std::string, Entry>;

  static void require_utf8(const std::string& value);
  void add_entry(const std::string& name, Entry entry);

  /// What a pass over the elements has found.
  struct Scan {
    std::map<std::string, detail::checkpoint::Checksum> checksums;
    std::map<std::string, detail::Finiteness> not_finite;  ///< of the weights
  };

  /// Widest elements first, so that every tensor is aligned for readers that map the file.
  std::vector<const Named*> in_file_order() const;

  Scan write_tensors(const Sink& sink) const;

  /// With its length in front, which is the same for an empty `scan`.
  std::string header_for(Scan scan) const;
  Metadata with_checksums(Scan& scan) const;

  void save(const std::filesystem::path& path, const std::vector<std::filesystem::path>& displaced) const;

  static void write_elements(const Entry& entry, const Sink& sink);

  std::map<std::string, Entry> entries_;
  Metadata metadata_;

  friend detail::WriterAccess;
};

}  // namespace io

namespace detail {

/// For code that has no static types.
struct WriterAccess {
  /// Adds a contiguous array on any device. In the file, axis i is its axis `file_axes[i]`.
  static void add(io::SafetensorsWriter& writer, const std::string& name, const Array& array,
                  const Dims& file_axes = {}, bool is_weight = false);
  /// `displaced` are the files that the new one will replace, now or later.
  static void save(const io::SafetensorsWriter& writer, const std::filesystem::path& path,
                   const std::vector<std::filesystem::path>& displaced);
  /// Gives `sink` the bytes that such an array has in a file.
  static void stream(const Array& array, const Dims& file_axes, const io::SafetensorsWriter::Sink& sink);
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/safetensors_writer.ipp>
#endif
