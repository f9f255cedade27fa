// Writes objects as a checkpoint.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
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

/// With the scores in `metadata`, if there are any. `displaced` are the files that it will replace, now or later.
void save(const std::filesystem::path& path, const Snapshot& snapshot, io::Metadata metadata,
          const std::vector<std::filesystem::path>& displaced);

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/save.ipp>
#endif
