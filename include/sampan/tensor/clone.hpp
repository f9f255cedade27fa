// Copies of whole modules that keep their ties.
#pragma once

#include <cstddef>
#include <sampan/tensor/state.hpp>
#include <vector>

namespace sampan {

/// Makes `to` equal to `from`: values, frozen flags and ties. The two have the same structure, and can be on
/// different devices. Do it before making an optimizer for `to`.
template <Module From, Module To>
void clone_into(const From& from, To& to) {
  const std::vector<detail::StateEntry> sources = detail::collect_state(from);
  const std::vector<detail::StateEntry> targets = detail::collect_state(to);
  if (sources.size() != targets.size()) {
    detail::fail<ShapeError>("clone_into: the source has ", sources.size(), " tensors and the target ", targets.size());
  }
  const auto describe = [](const detail::StateEntry& entry) {
    return detail::text(entry.is_parameter ? "parameter '" : "buffer '", entry.name, "', ",
                        name_of(entry.array.dtype()), " ", entry.array.dims());
  };
  const auto first_sharing = [](const std::vector<detail::StateEntry>& entries, std::size_t position) {
    std::size_t first = 0;
    while (!entries[first].array.shares_storage(entries[position].array)) ++first;
    return first;
  };
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (describe(sources[i]) != describe(targets[i])) {
      detail::fail<ShapeError>("clone_into: the source has ", describe(sources[i]), " where the target has ",
                               describe(targets[i]));
    }
    if (targets[i].array.shares_storage(sources[i].array)) {
      detail::fail<ValueError>("clone: '", sources[i].name,
                               "' is the same tensor on both sides, as it is after copying a "
                               "shared_ptr; make a second module and use clone_into");
    }
    if (const std::size_t tied = first_sharing(targets, i); first_sharing(sources, tied) != first_sharing(sources, i)) {
      detail::fail<ValueError>("clone_into: '", targets[i].name, "' and '", targets[tied].name,
                               "' are tied in the target but not in the source");
    }
  }

  std::vector<detail::Value*> values;
  detail::visit(to, [&]<class Part>(const std::string& /*name*/, [[maybe_unused]] Part& part) {
    if constexpr (detail::StateTensor<Part>) values.push_back(&detail::StateAccess::value(part));
  });
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (const std::size_t first = first_sharing(sources, i); first != i) {
      *values[i] = *values[first];
      continue;
    }
    values[i]->array.overwrite(sources[i].array);
    if (sources[i].is_parameter) values[i]->node->frozen = sources[i].frozen;
  }
}

/// An independent copy. Unlike a plain copy, it has tied tensors where `module` has.
template <Module M>
  requires std::copy_constructible<M>
M clone(const M& module) {
  M copy = module;
  clone_into(module, copy);
  return copy;
}

}  // namespace sampan
