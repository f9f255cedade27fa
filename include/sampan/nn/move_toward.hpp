// Moving one model's weights toward another's, as a target network needs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <sampan/engine/array_math.hpp>
#include <sampan/tensor/state.hpp>
#include <string>
#include <type_traits>
#include <vector>

namespace sampan {
namespace detail {

/// Moves `target` the share `rate` of the way to `source`, which lies in the same memory.
using Blend = void (*)(const Array& target, const Array& source, double rate);

template <class C>
struct MoveToward {
  C rate;
  C rest;  ///< 1 - rate. Neither is zero

  template <class L>
  SAMPAN_HD L operator()(const L& target, const L& source) const {
    // The first form leaves equal values exactly as they are. The second makes no NaN of an infinity.
    const L distance = source - target;
    return where(abs(distance) < L(highest<C>), target + L(rate) * distance, L(rest) * target + L(rate) * source);
  }
};

template <Floating T, AnyDevice Device>
void blend(const Array& target, const Array& source, double rate) {
  using C = Compute<T>;
  const Device device = Device::owning(target.memory());
  const MoveToward<C> move{std::max(static_cast<C>(rate), std::numeric_limits<C>::min()), static_cast<C>(1 - rate)};
  Mapper<C, T, T, T>::into(device, target, move, target, source);
}

/// `blends` has one for each target, which is null if its elements are not real.
void move_state_toward(const std::vector<StateEntry>& targets, const std::vector<StateEntry>& sources,
                       const std::vector<Blend>& blends, double rate);

}  // namespace detail

namespace nn {

/// target += rate (source - target), in place, for each parameter and each floating-point buffer:
/// `nn::move_toward(target, online, 0.005);`. The rate is from 0, which changes nothing, to 1, which copies exactly.
/// Integer and bool buffers, such as batch norm's count, are copied. For several modules, pass `std::tie(a, b)` twice.
///
/// Frozen parameters move too, and stay frozen; tied ones move once. Nothing is recorded for backward, and a graph that
/// needs the target's old values refuses to run. A captured step keeps the rate that it was captured with. A 16-bit
/// target does not move where the step is lost in its rounding, so keep it in float for a small rate.
///
/// The two have the same names, extents and element types, share no tensor, and can be on different devices. If they do
/// not fit, it throws before anything changes.
template <Module Target, Module Source>
void move_toward(Target&& target, const Source& source, double rate) {
  std::vector<detail::Blend> blends;
  detail::visit(target, [&]<class Part>(const std::string& /*name*/, Part& /*part*/) {
    if constexpr (detail::StateTensor<std::remove_const_t<Part>>) {
      static_assert(!std::is_const_v<Part>, "move_toward changes its first argument, so that cannot be const");
      if constexpr (FloatingTensor<Part>) {
        blends.push_back(detail::blend<detail::ElementOf<Part>, detail::DeviceOf<Part>>);
      } else {
        blends.push_back(nullptr);
      }
    }
  });
  detail::move_state_toward(detail::collect_state(target), detail::collect_state(source), blends, rate);
}

}  // namespace nn
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/nn/impl/move_toward.ipp>
#endif
