// Settings for some of an optimizer's parameters.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <sampan/core/wildcards.hpp>
#include <sampan/optim/parameter_set.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::optim {

/// What is left out stays as it was.
struct Group {
  std::optional<double> lr_factor{};
  /// Stands in for that of the policy whose `weight_decay` is not zero; if none is, for the first one's. If several
  /// policies decay, it can only be zero, which stops them all.
  std::optional<double> weight_decay{};
  /// The names of policies that are to pass over these parameters, such as `optim::Ema::name`. Those from the stage
  /// `clip` on can be named. The parameters then do not count in a global norm, and get no state for such a policy.
  std::vector<std::string_view> exclude{};
};

}  // namespace sampan::optim

namespace sampan::detail {

using Selector = std::function<bool(const std::string& name, const Dims& dims)>;

/// `what` names the selector in an error.
void apply_group(ParameterSet& parameters, const StateLayout& layout, const std::string& what, const Selector& selects,
                 const optim::Group& group);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/groups.ipp>
#endif
