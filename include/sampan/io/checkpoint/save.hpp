// Writes objects as a checkpoint.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <sampan/io/checkpoint/objects.hpp>
#include <sampan/io/weights/safetensors_writer.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan::detail::checkpoint {

/// What some objects have written. It shares their arrays.
struct Snapshot {
  explicit Snapshot(const std::vector<Object<StateWriter>>& objects);

  SavedState state;
  std::string names;
  std::string models;
};

std::string checksum_of(const SavedArray& saved);

/// The header comes first and holds the checksums, so each tensor is passed over twice.
void save(const std::filesystem::path& path, const Snapshot& snapshot,
          const std::optional<double>& score = std::nullopt);

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/save.ipp>
#endif
