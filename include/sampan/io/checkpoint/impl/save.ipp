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

SAMPAN_BODY void save(const std::filesystem::path& path, const Snapshot& snapshot, const std::optional<double>& score) {
  const SavedState& state = snapshot.state;
  io::Metadata metadata{
      {"format", "pt"}, {version_key, text(version)}, {objects_key, snapshot.names}, {models_key, snapshot.models}};
  if (score) metadata[score_key] = text(*score);
  for (const auto& [name, value] : state.values) metadata[name] = encode(value);

  io::SafetensorsWriter file;
  std::vector<io::TensorInfo> tensors;
  for (const auto& [name, saved] : state.arrays) {
    metadata[checksum_key(name)] = checksum_of(saved);
    const DType dtype = saved.array.dtype();
    tensors.push_back({name, std::string(safetensors::type_name(dtype)), dtype, saved.file_dims()});
    WriterAccess::add(file, name, saved.array, saved.file_axes);
  }
  file.set_metadata(header_checksum_key, header_checksum(metadata, tensors));
  for (const auto& [key, value] : metadata) file.set_metadata(key, value);
  file.save(path);
}

}  // namespace sampan::detail::checkpoint
