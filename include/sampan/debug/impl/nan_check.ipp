// The bodies of debug/nan_check.hpp.
#pragma once

#include <sampan/debug/nan_check.hpp>

namespace sampan {

SAMPAN_BODY void NanCheck::finished(const detail::Record& record, const detail::Array& result,
                                    std::span<const detail::Value* const> inputs) {
  if (!detail::is_floating(result.dtype())) return;
  ++operations_;
  const Index nans = survey(result).nans;
  if (nans == 0) return;
  std::string causes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const detail::Array& input = inputs[i]->array;
    if (!input.defined()) continue;
    const Survey found = survey(input);
    const bool is_parameter = inputs[i]->leaf() != nullptr && inputs[i]->leaf()->is_parameter;
    causes += detail::text("; input ", i, is_parameter ? ", a parameter, is " : " is ", input.dims());
    if (found.nans > 0) {
      causes += " and already held NaN";
    } else if (found.lowest <= found.highest) {
      causes += detail::text(" and ranges from ", found.lowest, " to ", found.highest);
    }
  }
  detail::fail<ValueError>(record.name, ", operation ", operations_, " of this NanCheck, gave ", nans, " NaN in ",
                           result.dims(), causes);
}

SAMPAN_BODY void NanCheck::differentiated(const char* operation, std::size_t input, const detail::Array& gradient) {
  const Index nans = survey(gradient).nans;
  if (nans == 0) return;
  detail::fail<ValueError>("the backward pass of ", operation, " gave ", nans, " NaN in the gradient of input ", input,
                           ", which is ", gradient.dims());
}

SAMPAN_BODY NanCheck::Survey NanCheck::survey(const detail::Array& array) {
  Survey found;
  if (array.memory().is_remote()) return found;
  detail::for_each_value(array, [&](double value, Index /*position*/) {
    found.nans += detail::is_nan(value) ? 1 : 0;
    found.lowest = std::fmin(found.lowest, value);
    found.highest = std::fmax(found.highest, value);
  });
  return found;
}

}  // namespace sampan
