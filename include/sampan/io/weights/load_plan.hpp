// Matches a file's tensors to a module's, and loads them all or none.
#pragma once

#include <cstddef>
#include <cstring>
#include <map>
#include <sampan/core/host_memory.hpp>
#include <sampan/io/weights/load_report.hpp>
#include <sampan/io/weights/safetensors_reader.hpp>
#include <sampan/io/weights/weight_map.hpp>
#include <sampan/tensor/state.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Making one reads only the header. The reader must outlive it. With a `prefix`, as in a checkpoint, the weights are
/// the tensors that have it and no further slash.
class LoadPlan {
 public:
  LoadPlan(const io::SafetensorsReader& reader, std::vector<StateEntry> entries, const std::string& prefix = {},
           const io::WeightMap& map = {})
      : reader_(reader), entries_(std::move(entries)) {
    std::map<std::string, MappedTensor> unused = weights_in_file(prefix, map);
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
    for (const auto& [name, tensor] : unused) report_.unexpected.push_back(name);
  }

  const io::LoadReport& report() const { return report_; }

  /// Loads the tensors that match. All are read and checked before the first is written.
  void apply() const {
    // A pool of its own, so that a model's worth of buffers does not stay in the cache.
    HostMemory staging;
    std::vector<std::pair<const StateEntry*, Array>> staged;
    std::map<const Storage*, std::size_t> staged_at;
    for (const auto& [position, tensor] : matches_) {
      const StateEntry& entry = entries_[position];
      Array values = stage(entry, tensor, staging);
      const auto [found, is_first] = staged_at.emplace(&entry.array.storage(), staged.size());
      if (is_first) {
        staged.emplace_back(&entry, std::move(values));
      } else if (const auto& [twin, twin_values] = staged[found->second];
                 std::memcmp(values.address(), twin_values.address(), values.bytes()) != 0) {
        ReaderAccess::source(reader_).refuse(in_quotes(twin->name), " and ", in_quotes(entry.name),
                                             " are tied in the model, but differ in the file; load first, then tie");
      }
    }
    for (const auto& [entry, values] : staged) entry->array.overwrite(values);
  }

 private:
  /// PyTorch, too, accepts files from before batch norm counted its batches.
  static bool is_optional(const StateEntry& entry) {
    return !entry.is_parameter && ('.' + entry.name).ends_with(".num_batches_tracked");
  }

  std::map<std::string, MappedTensor> weights_in_file(const std::string& prefix, const io::WeightMap& map) const {
    const ByteSource& file = ReaderAccess::source(reader_);
    std::map<std::string, MappedTensor> by_name;
    for (const MappedTensor& tensor : WeightMapAccess::apply(map, tensors_of(reader_, prefix), file)) {
      if (by_name.emplace(tensor.info.name, tensor).second) continue;
      file.refuse("the WeightMap gives two tensors the name ", in_quotes(tensor.info.name));
    }
    return by_name;
  }

  void match(std::size_t position, const MappedTensor& tensor) {
    const StateEntry& entry = entries_[position];
    const Dims needed = entry.array.dims().permuted(entry.file_axes);
    if (tensor.info.dims == needed && is_readable_as(tensor.info, entry.array.dtype())) {
      matches_.emplace_back(position, tensor);
      report_.loaded.push_back(entry.name);
    } else {
      report_.mismatched.push_back(
          {entry.name, describe(tensor.info), text(name_of(entry.array.dtype()), " ", needed)});
    }
  }

  /// In the type and layout of the module's tensor.
  static Array stage(const StateEntry& entry, const MappedTensor& tensor, Memory& host) {
    return dense_on_host(tensor.read(entry.array.dtype(), host).permuted(inverse_permutation(entry.file_axes)), host);
  }

  const io::SafetensorsReader& reader_;
  std::vector<StateEntry> entries_;
  std::vector<std::pair<std::size_t, MappedTensor>> matches_;
  io::LoadReport report_;
};

}  // namespace sampan::detail
