// The bodies of io/weights/load_plan.hpp.
#pragma once

#include <sampan/io/weights/load_plan.hpp>

namespace sampan::detail {

SAMPAN_BODY LoadPlan::LoadPlan(const io::SafetensorsReader& reader, std::vector<StateEntry> entries,
                               const std::string& prefix, const io::WeightMap& map)
    : reader_(reader), entries_(std::move(entries)) {
  std::map<std::string, MappedTensors> unused = weights_in_file(prefix, map);
  std::set<const Storage*> named_in_file;
  for (std::size_t position = 0; position < entries_.size(); ++position) {
    const StateEntry& entry = entries_[position];
    if (const auto found = unused.find(entry.name); found != unused.end()) {
      named_in_file.insert(&entry.array.storage());
      match(position, found->second);
    }
  }
  for (const StateEntry& entry : entries_) {
    unused.erase(entry.name);
    // One name is enough for a tied tensor.
    if (!named_in_file.contains(&entry.array.storage()) && !is_optional(entry)) report_.missing.push_back(entry.name);
  }
  for (const auto& [name, copies] : unused) report_.unexpected.push_back(name);
}

SAMPAN_BODY void LoadPlan::apply() const {
  // A pool of its own, so that a model's worth of buffers does not stay in the cache.
  HostMemory staging;
  std::vector<std::pair<const StateEntry*, Array>> staged;
  std::map<const Storage*, std::pair<std::size_t, const MappedTensor*>> staged_at;
  for (const auto& [position, tensor] : matches_) {
    const StateEntry& entry = entries_[position];
    Array values = stage(entry, tensor, staging);
    const auto [found, is_first] = staged_at.try_emplace(&entry.array.storage(), staged.size(), &tensor);
    if (is_first) {
      staged.emplace_back(&entry, std::move(values));
      continue;
    }
    const auto& [twin, twin_values] = staged[found->second.first];
    if (values.bytes() == 0 || std::memcmp(values.address(), twin_values.address(), values.bytes()) == 0) continue;
    if (twin == &entry) refuse_namesakes(*found->second.second, tensor);
    ReaderAccess::source(reader_).refuse(in_quotes(twin->name), " and ", in_quotes(entry.name),
                                         " are tied in the model, but differ in the file; load first, then tie");
  }
  for (const auto& [entry, values] : staged) entry->array.overwrite(values);
}

SAMPAN_BODY bool LoadPlan::is_optional(const StateEntry& entry) {
  return !entry.is_parameter && ('.' + entry.name).ends_with(".num_batches_tracked");
}

SAMPAN_BODY std::map<std::string, MappedTensors> LoadPlan::weights_in_file(const std::string& prefix,
                                                                           const io::WeightMap& map) {
  const ByteSource& file = ReaderAccess::source(reader_);
  std::map<std::string, MappedTensors> by_name;
  for (const MappedTensor& tensor : WeightMapAccess::apply(map, tensors_of(reader_, prefix), file, &report_.ignored)) {
    MappedTensors& copies = by_name[tensor.info.name];
    copies.push_back(tensor);
    if (describe(copies.front().info) != describe(tensor.info)) refuse_namesakes(copies.front(), tensor);
  }
  return by_name;
}

SAMPAN_BODY void LoadPlan::refuse_namesakes(const MappedTensor& one, const MappedTensor& other) const {
  ReaderAccess::source(reader_).refuse(
      "the WeightMap gives two tensors the name ", in_quotes(one.info.name), ", but ", in_quotes(one.origin), " and ",
      in_quotes(other.origin),
      " differ in the file; they need a model that does not tie them, or a map that ignores one");
}

SAMPAN_BODY void LoadPlan::match(std::size_t position, const MappedTensors& copies) {
  const StateEntry& entry = entries_[position];
  const MappedTensor& tensor = copies.front();
  const Dims needed = entry.array.dims().permuted(entry.file_axes);
  if (tensor.info.dims == needed && is_readable_as(tensor.info, entry.array.dtype())) {
    for (const MappedTensor& copy : copies) matches_.emplace_back(position, copy);
    report_.loaded.push_back(entry.name);
  } else {
    report_.mismatched.push_back({entry.name, describe(tensor.info), text(name_of(entry.array.dtype()), " ", needed)});
  }
}

SAMPAN_BODY Array LoadPlan::stage(const StateEntry& entry, const MappedTensor& tensor, Memory& host) {
  return dense_on_host(tensor.read(entry.array.dtype(), host).permuted(inverse_permutation(entry.file_axes)), host);
}

}  // namespace sampan::detail
