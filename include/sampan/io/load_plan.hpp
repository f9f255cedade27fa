// Matches a file's tensors to a module's, and loads them all or none.
#pragma once

#include <cstddef>
#include <cstring>
#include <map>
#include <sampan/core/host_memory.hpp>
#include <sampan/io/load_report.hpp>
#include <sampan/io/safetensors_reader.hpp>
#include <sampan/tensor/state.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Making one reads only the header. The reader must outlive it. With a `prefix`, as in a checkpoint, the weights are
/// the tensors that have it and no further slash.
class LoadPlan {
 public:
  LoadPlan(const io::SafetensorsReader& reader, std::vector<StateEntry> entries, const std::string& prefix = {})
      : reader_(reader), entries_(std::move(entries)) {
    std::set<const Storage*> named_in_file;
    std::set<std::string_view> known;
    for (std::size_t position = 0; position < entries_.size(); ++position) {
      const StateEntry& entry = entries_[position];
      known.insert(entry.name);
      if (const io::TensorInfo* const tensor = reader.find(prefix + entry.name)) {
        named_in_file.insert(&entry.array.storage());
        match(position, *tensor);
      }
    }
    for (const StateEntry& entry : entries_) {
      // One name is enough for a tied tensor.
      if (!named_in_file.contains(&entry.array.storage()) && !is_optional(entry)) report_.missing.push_back(entry.name);
    }
    for (const io::TensorInfo& tensor : reader.tensors()) {
      if (!tensor.name.starts_with(prefix)) continue;
      std::string name = tensor.name.substr(prefix.size());
      const bool is_weight = prefix.empty() || name.find('/') == std::string::npos;
      if (is_weight && !known.contains(name)) report_.unexpected.push_back(std::move(name));
    }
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
      Array values = stage(entry, *tensor, staging);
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

  void match(std::size_t position, const io::TensorInfo& tensor) {
    const StateEntry& entry = entries_[position];
    const Dims needed = entry.array.dims().permuted(entry.file_axes);
    if (tensor.dims == needed && is_readable_as(tensor, entry.array.dtype())) {
      matches_.emplace_back(position, &tensor);
      report_.loaded.push_back(entry.name);
    } else {
      report_.mismatched.push_back({entry.name, describe(tensor), text(name_of(entry.array.dtype()), " ", needed)});
    }
  }

  /// In the type and layout of the module's tensor.
  Array stage(const StateEntry& entry, const io::TensorInfo& tensor, Memory& host) const {
    Array view =
        ReaderAccess::read(reader_, tensor, entry.array.dtype(), host).permuted(inverse_permutation(entry.file_axes));
    if (view.is_contiguous()) return view;
    Array dense(host, view.dtype(), view.dims());
    gather_elements(view, 0, view.size(), dense.address());
    return dense;
  }

  const io::SafetensorsReader& reader_;
  std::vector<StateEntry> entries_;
  std::vector<std::pair<std::size_t, const io::TensorInfo*>> matches_;
  io::LoadReport report_;
};

}  // namespace sampan::detail
