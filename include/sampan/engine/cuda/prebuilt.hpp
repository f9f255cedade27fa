// What the library sampan::cuda offers to other files. src/cuda/ lists the problems that it is built for.
#pragma once

#include <cstddef>
#include <sampan/engine/cuda/device.hpp>
#include <sampan/engine/problems.hpp>
#include <type_traits>
#include <utility>

namespace sampan::detail {

template <class Problem>
void launch_prebuilt(Cuda device, const Problem& problem);

/// An operand of a Map whose element type is known only at run time.
template <class Untyped>
  requires std::is_void_v<Untyped>
struct Strided<Untyped> {
  Untyped* data;
  Dims strides;
  DType dtype;
};

template <std::size_t Position>
using UntypedInput = void;

template <class C, class Function, std::size_t... Position>
Map<C, Function, void, UntypedInput<Position>...> untyped_map(std::index_sequence<Position...> inputs);

/// Its one kernel serves all the element types that are computed in `C`, and all mixtures of them.
template <class C, class Function, std::size_t Inputs>
using UntypedMap = decltype(untyped_map<C, Function>(std::make_index_sequence<Inputs>{}));

}  // namespace sampan::detail
