// Finding where a NaN comes from.
#pragma once

#include <cmath>
#include <cstddef>
#include <sampan/core/host_elements.hpp>
#include <sampan/engine/observer.hpp>
#include <string>

namespace sampan {

/// While one lives, the first operation of this thread whose result or gradient holds a NaN throws a ValueError that
/// names it. It reads every tensor, so it is for debugging.
class [[nodiscard]] NanCheck : detail::Observer {
  bool reads_values() const override { return true; }

  void finished(const detail::Record& record, const detail::Array& result,
                std::span<const detail::Value* const> inputs) override {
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

  void differentiated(const char* operation, std::size_t input, const detail::Array& gradient) override {
    const Index nans = survey(gradient).nans;
    if (nans == 0) return;
    detail::fail<ValueError>("the backward pass of ", operation, " gave ", nans, " NaN in the gradient of input ",
                             input, ", which is ", gradient.dims());
  }

  struct Survey {
    Index nans = 0;
    double lowest = detail::highest<double>;
    double highest = detail::lowest<double>;
  };

  static Survey survey(const detail::Array& array) {
    Survey found;
    if (array.memory().is_remote()) return found;
    detail::for_each_value(array, [&](double value, Index /*position*/) {
      found.nans += std::isnan(value) ? 1 : 0;
      found.lowest = std::fmin(found.lowest, value);
      found.highest = std::fmax(found.highest, value);
    });
    return found;
  }

  mutable Index operations_ = 0;  ///< it counts even in one that was declared const
};

}  // namespace sampan
