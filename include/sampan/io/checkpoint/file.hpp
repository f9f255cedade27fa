// An open checkpoint: its version, its checksums, and what it holds for each object.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <sampan/io/checkpoint/contents.hpp>
#include <sampan/io/weights/safetensors_reader.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail::checkpoint {

/// The file is not damaged, so nothing may pass over it for an older one.
struct SAMPAN_VISIBLE NewerVersion : IoError {
  using IoError::IoError;
};

/// Tensors are read in pieces of this size, which is a multiple of every element's.
inline constexpr std::size_t piece_bytes = std::size_t{1} << 20;

/// As in "'model', 'optimizer'".
std::string listed(const std::vector<std::string>& names);

/// Making one checks the header, but reads no tensor. The reader must outlive it.
class File {
 public:
  explicit File(const io::SafetensorsReader& reader);

  const Contents& contents() const { return contents_; }
  /// In the order in which they were saved.
  const std::vector<std::string>& names() const { return contents_.names; }
  /// Those of them that are modules.
  const std::vector<std::string>& models() const { return models_; }
  /// Null if there is no such object.
  const StateLoad* find(const std::string& object) const;

  std::optional<double> score(const char* key = score_key) const;
  const std::string& checksum_of(const std::string& tensor) const { return entry(checksum_key(tensor)); }

  /// Reads the tensors whose names start with `prefix`, and refuses the first that is damaged.
  void verify(std::string_view prefix = {}) const;

  /// Calls `take(offset, piece)` for each piece of a tensor that the file has. `buffer` holds `piece_bytes`.
  template <class Take>
  void read(const std::string& name, const Scratch<std::byte>& buffer, const Take& take) const {
    const io::TensorInfo& tensor = *reader_.find(name);
    for (std::size_t offset = 0; offset < tensor.bytes; offset += piece_bytes) {
      const std::size_t count = std::min<std::size_t>(piece_bytes, tensor.bytes - offset);
      read_range(name, offset, buffer.data(), count);
      take(offset, std::span<const std::byte>(buffer.data(), count));
    }
  }

  /// The range must lie within a tensor that the file has.
  void read_range(const std::string& name, std::size_t offset, void* to, std::size_t count) const;

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    source().refuse(pieces...);
  }

 private:
  const ByteSource& source() const { return ReaderAccess::source(reader_); }

  template <class... Pieces>
  [[noreturn]] void damaged(const Pieces&... pieces) const {
    contents_.damaged(pieces...);
  }

  const std::string& entry(const std::string& key) const;
  void sort_by_object();

  const io::SafetensorsReader& reader_;
  Contents contents_;
  std::vector<std::string> models_;
};

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/file.ipp>
#endif
