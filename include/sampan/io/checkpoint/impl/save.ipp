// The bodies of io/checkpoint/save.hpp.
#pragma once

#include <sampan/io/checkpoint/save.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY Snapshot::Snapshot(const std::vector<Object<StateWriter>>& objects) {
  for (const Object<StateWriter>& object : objects) {
    StateWriter writer(state, object.name + '/');
    object.transfer(writer);
    add_to_list(names, object.name);
    if (object.is_model) add_to_list(models, object.name);
  }
}

SAMPAN_BODY std::string checksum_of(const SavedArray& saved) {
  Checksum checksum;
  WriterAccess::stream(saved.array, saved.file_axes, [&](std::span<const std::byte> piece) { checksum.add(piece); });
  return checksum.to_string();
}

/// Whether a tensor is "MODEL/NAME", or the same of another trainer.
inline bool is_of_model(std::string_view tensor, const std::string& models) {
  if (tensor.starts_with(job_name)) tensor.remove_prefix(tensor.find('/', tensor.find('/') + 1) + 1);
  return text(",", models, ",").find(text(",", tensor.substr(0, tensor.find('/')), ",")) != std::string::npos;
}

SAMPAN_BODY void save(const std::filesystem::path& path, const Snapshot& snapshot, io::Metadata metadata,
                      const std::vector<std::filesystem::path>& displaced) {
  metadata.insert(
      {{"format", "pt"}, {version_key, text(version)}, {objects_key, snapshot.names}, {models_key, snapshot.models}});
  io::SafetensorsWriter file;
  for (const auto& [key, value] : metadata) file.set_metadata(key, value);
  for (const auto& [name, value] : snapshot.state.values) file.set_metadata(name, encode(value));
  for (const auto& [name, saved] : snapshot.state.arrays) {
    WriterAccess::add(file, name, saved.array, saved.file_axes, is_of_model(name, snapshot.models));
  }
  WriterAccess::save(file, path, displaced);
}

}  // namespace sampan::detail::checkpoint
