// The index of weights that are saved in several safetensors files, as Hugging Face's libraries write it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/io/weights/safetensors_format.hpp>
#include <string>
#include <string_view>

namespace sampan::detail::safetensors {

inline constexpr std::size_t max_index_bytes = 100'000'000;
inline constexpr std::size_t max_index_entries = 1'000'000;

struct ShardIndex {
  /// For each tensor, a path within the index's folder.
  std::map<std::string, std::string> shard_of;
  /// The entries of the index's "metadata" that are text.
  io::Metadata metadata;
};

/// The file that `path` stands for: a folder's model.safetensors, and the index of a file that is saved in shards. If
/// there is none, it is `path`.
std::filesystem::path weights_file_at(const std::filesystem::path& path);

/// For a folder in which weights_file_at has found nothing. Names a file that may be meant.
[[noreturn]] void refuse_folder(const std::filesystem::path& folder);

/// `source` is the open file at `path`.
bool is_index(const std::filesystem::path& path, const ByteSource& source);
ShardIndex read_index(const std::filesystem::path& path, const ByteSource& source);

/// `source` gives the name for errors.
ShardIndex parse_index(std::string_view json, const ByteSource& source);

}  // namespace sampan::detail::safetensors

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/shard_index.ipp>
#endif
