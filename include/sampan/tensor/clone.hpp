// Copies of whole modules that keep their ties.
#pragma once

#include <cstddef>
#include <sampan/tensor/state.hpp>
#include <unordered_map>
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
  const auto first_sharing = [](const std::vector<detail::StateEntry>& entries) {
    std::unordered_map<const detail::Storage*, std::size_t> seen;
    std::vector<std::size_t> firsts;
    firsts.reserve(entries.size());
    for (const detail::StateEntry& entry : entries) {
      firsts.push_back(seen.try_emplace(&entry.array.storage(), firsts.size()).first->second);
    }
    return firsts;
  };
  const std::vector<std::size_t> source_ties = first_sharing(sources);
  const std::vector<std::size_t> target_ties = first_sharing(targets);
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
    if (const std::size_t tied = target_ties[i]; source_ties[tied] != source_ties[i]) {
      detail::fail<ValueError>("clone_into: '", targets[i].name, "' and '", targets[tied].name,
                               "' are tied in the target but not in the source");
    }
  }

  std::vector<detail::Value*> values;
  std::vector<detail::Holder*> holders;
  detail::visit(to, [&]<class Part>(const std::string& /*name*/, [[maybe_unused]] Part& part) {
    if constexpr (detail::StateTensor<Part>) {
      values.push_back(&detail::StateAccess::value(part));
      holders.push_back(&detail::StateAccess::holder(part));
    }
  });
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (const std::size_t first = source_ties[i]; first != i) {
      *values[i] = *values[first];
      *holders[i] = detail::made_if_absent(*holders[first]);
      continue;
    }
    values[i]->array.overwrite(sources[i].array);
    if (sources[i].is_parameter) values[i]->node->frozen = sources[i].frozen;
  }
}

/// An independent copy. It has tied tensors where `module` has; a plain copy of such a module is refused.
template <Module M>
  requires std::copy_constructible<M>
M clone(const M& module) {
  const detail::CloneScope scope;
  M copy = module;
  clone_into(module, copy);
  return copy;
}

}  // namespace sampan
