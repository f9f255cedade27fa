// The GPU back end for an ordinary compiler: every problem goes to a kernel that nvcc has built into sampan::cuda.
#pragma once

#include <sampan/engine/cuda/prebuilt.hpp>

namespace sampan::detail {

/// Never defined. A call finds it only for an argument whose type belongs to one of these two namespaces.
template <class Function>
void declared_by_sampan(const Function& function);

namespace functor {
using detail::declared_by_sampan;
}  // namespace functor

namespace nvidia {

// Hides the template above from every lookup but that by the argument's type.
void declared_by_sampan() = delete;

template <class Function>
concept BuiltInFunctor = requires(const Function& function) { declared_by_sampan(function); };

}  // namespace nvidia

/// The problem as the library has a kernel for it. Most are there as they are.
template <class Problem>
const Problem& prebuilt_form(const Problem& problem) {
  return problem;
}

template <class C, class Function, class Out, class... In>
auto prebuilt_form(const Map<C, Function, Out, In...>& map) {
  static_assert(nvidia::BuiltInFunctor<Function>,
                "a functor of your own needs a GPU kernel of its own: include <sampan/cuda.cuh> in a .cu file");
  const auto untyped = [&](const Strided<const In>&... inputs) {
    return UntypedMap<C, Function, sizeof...(In)>{map.function,
                                                  map.dims,
                                                  {map.out.data, map.out.strides, dtype_of<Out>},
                                                  {Strided<const void>{inputs.data, inputs.strides, dtype_of<In>}...}};
  };
  return std::apply(untyped, map.inputs);
}

// A namespace of its own, so that the linker cannot take this for an overload of cuda.cuh in another file.
inline namespace prebuilt {

/// The overloads of cuda.cuh are more specialised, so a file that includes those compiles its own kernels.
template <class Problem>
void launch(Cuda device, const Problem& problem) {
  launch_prebuilt(device, prebuilt_form(problem));
}

}  // namespace prebuilt
}  // namespace sampan::detail
