// Finding where a NaN comes from.
#pragma once

#include <cmath>
#include <cstddef>
#include <sampan/core/host_elements.hpp>
#include <sampan/engine/observer.hpp>
#include <string>

namespace sampan {

/// While one lives, the first operation of this thread whose result or gradient holds a NaN throws a ValueError that
/// names it. It reads every tensor, so it is for debugging. The message says if an input or a parameter already held
/// one. A convolution and its batch norm are computed separately meanwhile.
class [[nodiscard]] NanCheck : detail::Observer {
  bool reads_values() const override { return true; }

  SAMPAN_DECL void finished(const detail::Record& record, const detail::Array& result,
                            std::span<const detail::Value* const> inputs) override;

  SAMPAN_DECL void differentiated(const char* operation, std::size_t input, const detail::Array& gradient) override;

  struct Survey {
    Index nans = 0;
    double lowest = detail::highest<double>;
    double highest = detail::lowest<double>;
  };

  static Survey survey(const detail::Array& array);

  mutable Index operations_ = 0;  ///< it counts even in one that was declared const
};

}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/debug/impl/nan_check.ipp>
#endif
