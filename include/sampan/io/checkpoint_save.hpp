// Writes objects as a checkpoint.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <sampan/io/checkpoint_objects.hpp>
#include <sampan/io/safetensors_writer.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan::detail::checkpoint {

/// The header comes first and holds the checksums, so each tensor is passed over twice.
inline void save(const std::filesystem::path& path, const std::vector<Object<StateWriter>>& objects,
                 const std::optional<double>& score = std::nullopt) {
  SavedState state;
  io::Metadata metadata{{"format", "pt"}, {version_key, text(version)}, {objects_key, ""}, {models_key, ""}};
  for (const Object<StateWriter>& object : objects) {
    StateWriter writer(state, object.name + '/');
    object.transfer(writer);
    const auto list_in = [&](std::string& list) { list += text(list.empty() ? "" : ",", object.name); };
    list_in(metadata[objects_key]);
    if (object.is_model) list_in(metadata[models_key]);
  }
  if (score) metadata[score_key] = text(*score);
  for (const auto& [name, value] : state.values) metadata[name] = encode(value);

  io::SafetensorsWriter file;
  std::vector<io::TensorInfo> tensors;
  for (const auto& [name, saved] : state.arrays) {
    Checksum checksum;
    WriterAccess::stream(saved.array, saved.file_axes, [&](std::span<const std::byte> piece) { checksum.add(piece); });
    metadata[checksum_key(name)] = checksum.to_string();
    const DType dtype = saved.array.dtype();
    tensors.push_back({name, std::string(safetensors::type_name(dtype)), dtype, saved.file_dims()});
    WriterAccess::add(file, name, saved.array, saved.file_axes);
  }
  file.set_metadata(header_checksum_key, header_checksum(metadata, tensors));
  for (const auto& [key, value] : metadata) file.set_metadata(key, value);
  file.save(path);
}

}  // namespace sampan::detail::checkpoint
