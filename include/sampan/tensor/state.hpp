// A module's saved state as a flat, untyped list: what files read and write.
#pragma once

#include <cstddef>
#include <sampan/tensor/members.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

struct StateEntry {
  std::string name;
  /// Contiguous, on any device, and shared with the module: `array.overwrite(...)` loads it.
  Array array;
  /// In a file, axis i is the array's axis `file_axes[i]`. Always a full permutation.
  Dims file_axes;
  bool is_parameter;
  bool frozen;
};

/// Parameters and buffers in the order of their listing. Tied ones appear under each name, with one storage.
template <Module M>
std::vector<StateEntry> collect_state(const M& module) {
  std::vector<StateEntry> entries;
  detail::visit(module, [&]<class Part>([[maybe_unused]] const std::string& name, [[maybe_unused]] Part& part) {
    using Plain = std::remove_const_t<Part>;
    if constexpr (StateTensor<Plain>) {
      Dims file_axes = StateAccess::file_axes(part);
      while (file_axes.rank() < Plain::rank) file_axes.push_back(file_axes.rank());
      entries.push_back(
          {name, value_of(part).array, file_axes, is_parameter<Plain>, is_parameter<Plain> && !part.requires_grad()});
    }
  });
  return entries;
}

/// For each entry, the position of the first one that is tied to it, which may be its own.
std::vector<std::size_t> first_sharing(const std::vector<StateEntry>& entries);

/// Throws unless each target can take the values of the source at its position.
void check_counterparts(const char* operation, const std::vector<StateEntry>& sources,
                        const std::vector<StateEntry>& targets);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/state.ipp>
#endif
