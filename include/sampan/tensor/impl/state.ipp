// The bodies of tensor/state.hpp.
#pragma once

#include <sampan/tensor/state.hpp>
#include <unordered_map>
#include <unordered_set>

namespace sampan::detail {

SAMPAN_BODY std::vector<std::size_t> first_sharing(const std::vector<StateEntry>& entries) {
  std::unordered_map<const Storage*, std::size_t> seen;
  std::vector<std::size_t> firsts;
  firsts.reserve(entries.size());
  for (const StateEntry& entry : entries) {
    firsts.push_back(seen.try_emplace(&entry.array.storage(), firsts.size()).first->second);
  }
  return firsts;
}

SAMPAN_BODY void check_counterparts(const char* operation, const std::vector<StateEntry>& sources,
                                    const std::vector<StateEntry>& targets) {
  if (sources.size() != targets.size()) {
    fail<ShapeError>(operation, ": the source has ", sources.size(), " tensors and the target ", targets.size());
  }
  const auto describe = [](const StateEntry& entry) {
    return text(entry.is_parameter ? "parameter '" : "buffer '", entry.name, "', ", name_of(entry.array.dtype()), " ",
                entry.array.dims());
  };
  const std::vector<std::size_t> source_ties = first_sharing(sources);
  const std::vector<std::size_t> target_ties = first_sharing(targets);
  std::unordered_set<const Storage*> read;
  for (const StateEntry& source : sources) read.insert(&source.array.storage());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const StateEntry& source = sources[i];
    const StateEntry& target = targets[i];
    if (source.name != target.name || source.is_parameter != target.is_parameter ||
        source.array.dtype() != target.array.dtype() || source.array.dims() != target.array.dims()) {
      fail<ShapeError>(operation, ": the source has ", describe(source), " where the target has ", describe(target));
    }
    if (read.contains(&target.array.storage())) {
      fail<ValueError>(operation, ": '", source.name,
                       "' is the same tensor on both sides, as it is after copying a shared_ptr; make a second module "
                       "and use clone_into");
    }
    if (const std::size_t tied = target_ties[i]; source_ties[tied] != source_ties[i]) {
      fail<ValueError>(operation, ": '", target.name, "' and '", targets[tied].name,
                       "' are tied in the target but not in the source");
    }
  }
}

}  // namespace sampan::detail
