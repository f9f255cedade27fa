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
  detail::check_counterparts("clone_into", sources, targets);
  const std::vector<std::size_t> source_ties = detail::first_sharing(sources);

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
