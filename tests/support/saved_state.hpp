// Saving and loading a Stateful object through memory, by the rules of a checkpoint but without a file.
#pragma once

#include <functional>
#include <sampan/core/host_elements.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>

namespace sampan::test {

/// A contiguous copy of a host array with any strides.
inline detail::Array dense_copy(const detail::Array& view) {
  detail::Array dense(Cpu::memory(), view.dtype(), view.dims());
  detail::gather_elements(view, 0, view.size(), dense.address());
  return dense;
}

/// What `object` saves. The arrays are copies on the host, laid out as in a file.
template <Stateful Object>
detail::SavedState snapshot_state(const Object& object) {
  detail::SavedState state;
  StateWriter writer(state);
  object.save_state(writer);
  for (auto& [name, saved] : state.arrays) {
    saved = {name, dense_copy(saved.array.copied_to(Cpu::memory()).permuted(saved.file_axes)), {}};
  }
  return state;
}

/// Loads a snapshot. Throws IoError, having changed nothing, if a tensor does not fit or a name is left unread.
template <Stateful Object>
void restore_state(const detail::SavedState& snapshot, Object& object) {
  detail::StateLoad load;
  load.values = snapshot.values;
  for (const auto& [name, saved] : snapshot.arrays) load.arrays[name] = {saved.array.dtype(), saved.array.dims()};
  StateReader reader(load);
  object.load_state(reader);

  std::string faults;
  for (const std::string& mismatch : load.mismatches) faults += "\n  " + mismatch;
  for (const std::string& name : load.unclaimed()) faults += "\n  only in the file: '" + name + "'";
  if (!faults.empty()) detail::fail<IoError>("the state does not fit:", faults);

  for (const auto& [name, target] : load.targets) {
    const detail::Array& stored = snapshot.arrays.at(name).array;
    target.array.overwrite(dense_copy(stored.permuted(detail::inverse_permutation(target.file_axes))));
  }
  for (const std::function<void()>& commit : load.commits) commit();
}

/// The two may be on different devices. The random state is not copied.
template <Stateful From, Stateful To>
void copy_state(const From& from, To& to) {
  restore_state(snapshot_state(from), to);
}

}  // namespace sampan::test
