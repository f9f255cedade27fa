// The bodies of optim/groups.hpp.
#pragma once

#include <sampan/optim/groups.hpp>

namespace sampan::detail {

inline std::uint32_t decays_to_replace(const StateLayout& layout, double weight_decay) {
  check_setting("set_group", "weight_decay", weight_decay);
  std::uint32_t decaying = 0;
  std::uint32_t first = 0;
  std::uint32_t all = 0;
  for (const PolicyInfo& policy : layout.policies) {
    if (!policy.weight_decay) continue;
    all |= policy.bit;
    if (first == 0) first = policy.bit;
    if (*policy.weight_decay != 0) decaying |= policy.bit;
  }
  if (weight_decay == 0) return all;
  if (first == 0) {
    fail<ValueError>("set_group: no policy of this optimizer has a weight_decay; add optim::L2Decay{} to its list");
  }
  if (std::popcount(decaying) > 1) {
    fail<ValueError>("set_group: several policies of this optimizer decay, so a group's weight_decay can only be 0");
  }
  return decaying != 0 ? decaying : first;
}

inline std::uint32_t policy_to_exclude(const StateLayout& layout, std::string_view name) {
  std::string possible;
  for (const PolicyInfo& policy : layout.policies) {
    if (policy.stage == optim::Stage::rule) continue;
    if (policy.name == name) return policy.bit;
    possible += text(possible.empty() ? "" : ", ", policy.name);
  }
  fail<ValueError>("set_group: cannot exclude '", name,
                   "'; the policies that can be are: ", possible.empty() ? "none" : possible,
                   ". To stop training a parameter, freeze it");
}

SAMPAN_BODY void apply_group(ParameterSet& parameters, const StateLayout& layout, const std::string& what,
                             const Selector& selects, const optim::Group& group) {
  if (group.lr_factor) check_setting("set_group", "lr_factor", *group.lr_factor);
  const std::uint32_t decays = group.weight_decay ? decays_to_replace(layout, *group.weight_decay) : 0;
  std::uint32_t excluded = 0;
  for (const std::string_view name : group.exclude) excluded |= policy_to_exclude(layout, name);

  std::vector<ParameterSettings*> chosen;
  parameters.for_each([&](Tracked& tracked) {
    const auto is_selected = [&](const std::string& name) { return selects(name, tracked.value.dims()); };
    if (std::any_of(tracked.names.begin(), tracked.names.end(), is_selected)) chosen.push_back(&tracked.settings);
  });
  if (chosen.empty()) {
    fail<ValueError>("set_group: ", what, " matches no parameter; their names are like '",
                     parameters.shelves().front().tracked.front().names.front(), "', and * stands for any text");
  }
  for (ParameterSettings* settings : chosen) {
    settings->lr_factor = group.lr_factor.value_or(settings->lr_factor);
    settings->weight_decay = group.weight_decay.value_or(settings->weight_decay);
    if (group.weight_decay) settings->decay_replaced = decays;
    settings->excluded |= excluded;
  }
}

}  // namespace sampan::detail
