// The checkpoints in a folder, known by their names.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/io/checkpoint/file.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace sampan {
namespace detail::checkpoint {

/// Padded, so that a listing by name is in order.
std::string file_name(std::int64_t step);

/// Empty for any name that file_name() does not give.
std::optional<std::int64_t> step_in(std::string_view name);

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

}  // namespace detail::checkpoint

namespace io {

/// One checkpoint of a folder.
struct CheckpointInfo {
  std::filesystem::path path;
  std::int64_t step = 0;
  std::optional<double> score = std::nullopt;
  /// Whether its header is sound. Its tensors are checked when it is loaded.
  bool readable = false;
};

/// What a CheckpointFolder has saved there, oldest first. It takes no lock, so it can watch a run from outside.
std::vector<CheckpointInfo> list_checkpoints(const std::filesystem::path& folder);

}  // namespace io

namespace detail::checkpoint {

io::CheckpointInfo info_of(const std::filesystem::path& path, std::int64_t step);

}  // namespace detail::checkpoint
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/list.ipp>
#endif
