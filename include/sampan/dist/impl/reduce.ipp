// The bodies of dist/reduce.hpp.
#pragma once

#include <sampan/dist/reduce.hpp>

namespace sampan::detail {

SAMPAN_BODY void load_into_copy(const SavedState& saved, const SavedState& original,
                                const std::function<void(StateReader&)>& load_state) {
  StateLoad load;
  load.values = saved.values;
  for (const auto& [name, entry] : saved.arrays) load.arrays[name] = {entry.array.dtype(), entry.array.dims()};
  StateReader reader(load);
  load_state(reader);
  for (const std::string& name : load.unclaimed()) load.mismatches.push_back(text("it does not read '", name, "'"));
  if (!load.mismatches.empty())
    fail<IoError>("reduce: another trainer's state does not fit: ", load.mismatches.front());
  for (const auto& [name, target] : load.targets) {
    const auto own = original.arrays.find(name);
    if (own == original.arrays.end() || !own->second.array.shares_storage(target.array)) continue;
    fail<ValueError>("reduce: copies of the metric share its tensor '", name, "'; hold that in a Buffer");
  }
  for (const auto& [name, target] : load.targets) {
    const Array dense(Cpu::memory(), target.array.dtype(), target.array.dims());
    scatter_elements(saved.arrays.at(name).array.address(), dense.permuted(target.file_axes), 0, dense.size());
    target.array.overwrite(dense);
  }
  for (const std::function<void()>& commit : load.commits) commit();
}

}  // namespace sampan::detail
