// Element-wise work on the CPU.
//
// Only a loop over contiguous values is compiled for each function and instruction set. Operands that are strided,
// broadcast or of another type pass through buffers that stay in the first-level cache, a tile at a time. A loop that
// computes in float takes 16-bit operands as they are.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/convert.hpp>
#include <sampan/engine/cpu/copy_tile.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/functors/arithmetic.hpp>
#include <sampan/engine/problems/map.hpp>
#include <span>
#include <type_traits>
#include <utility>

namespace sampan::detail {
namespace cpu {

/// The output and six inputs.
inline constexpr std::size_t map_most_operands = 7;

template <class To, class From>
void convert_erased(void* to, const void* from, Index count) {
  convert_run(static_cast<To*>(to), static_cast<const From*>(from), count);
}

/// An input or the output of a Map, without its element type.
struct MapOperand {
  /// The loop reads it, or writes it, as `Seen`.
  template <class Seen, class T>
  static MapOperand of(const Strided<T>& operand) {
    using Stored = std::remove_const_t<T>;
    MapOperand result{reinterpret_cast<std::byte*>(const_cast<Stored*>(operand.data)),
                      &operand.strides,
                      sizeof(T),
                      sizeof(Seen),
                      copy_tile<sizeof(T)>,
                      nullptr};
    if constexpr (!std::same_as<Stored, Seen> && std::is_const_v<T>) result.convert = convert_erased<Seen, Stored>;
    if constexpr (!std::same_as<Stored, Seen> && !std::is_const_v<T>) result.convert = convert_erased<Stored, Seen>;
    return result;
  }

  std::byte* data;
  const Dims* strides;
  Index element_size;
  Index seen_size;
  decltype(&copy_tile<1>) copy;
  /// From an input's type, or to the output's. Null if the loop takes it as it is.
  void (*convert)(void* to, const void* from, Index count);
};

struct ErasedMap {
  /// Works on `count` contiguous values of each operand. Null stands for a copy within one type.
  void (*loop)(const void* function, Index count, void* const* operands);
  const void* function;
  const Dims* dims;
  std::span<const MapOperand> operands;  ///< the output first
};

void run_map(const ErasedMap& map);

/// The type in which a loop that computes in `C` takes elements of `T`.
template <class C, class T>
using SeenAs = std::conditional_t<std::same_as<C, float> && SmallFloat<T>, T, C>;

template <class C, class Function, class Out, class... In, std::size_t... I>
void map_reals(const void* erased, Index count, void* const* operands, std::index_sequence<I...> /*inputs*/) {
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, stay in registers.
    const Function function = *static_cast<const Function*>(erased);
    [[maybe_unused]] const std::array<const void*, sizeof...(I)> sources{operands[I + 1]...};
    Out* const target = static_cast<Out*>(operands[0]);
    for_each_run<L>(count, [&](auto run) SAMPAN_INLINE_LAMBDA {
      store(run, target, function.template operator()<L>(load(run, static_cast<const In*>(std::get<I>(sources)))...));
    });
  });
}

/// `Function` of single elements, computed in `C`.
template <class C, class Function, class Out>
struct OnElements {
  Function function;

  template <class... In>
  SAMPAN_INLINE Out operator()(In... values) const {
    return convert<Out>(function.template operator()<Lane<C>>(convert<C>(values)...).value);
  }
};

/// All is taken by value, since a store of bytes could alias anything else.
template <class Out, class Function, class... In>
SAMPAN_INLINE void transform_run(Index count, Out* out, const Function function, const In*... in) {
  Index done = 0;
  for (; done + element_block <= count; done += element_block) transform_block(out + done, function, (in + done)...);
  for (; done < count; ++done) out[done] = function(in[done]...);
}

/// Integers have no lanes. Their loop takes the operands in their own types, so that the compiler can keep them narrow.
template <class Function, class Out, class... In>
void map_integers(const Function& shared_function, Index count, Out* out, const In*... in) {
  // A comparison within one type needs none wider.
  using Common = std::common_type_t<std::conditional_t<Integer<In>, In, Index>...>;
  using C = std::conditional_t<std::same_as<Out, bool> && (std::same_as<In, Common> && ...), Common, Index>;
  with_lanes<float>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    transform_run(count, out, OnElements<C, Function, Out>{shared_function}, in...);
  });
}

template <class C, class Function, class Out, class... In, std::size_t... I>
void erase_and_run(const Map<C, Function, Out, In...>& map, std::index_sequence<I...> /*inputs*/) {
  static_assert(sizeof...(In) < map_most_operands);
  constexpr bool casts = std::same_as<Function, functor::Identity> && (std::same_as<C, Compute<In>> && ...);
  constexpr bool converts = !casts && std::floating_point<C>;
  const std::array operands{
      MapOperand::of<std::conditional_t<converts, SeenAs<C, Out>, Out>>(map.out),
      MapOperand::of<std::conditional_t<converts, SeenAs<C, In>, In>>(std::get<I>(map.inputs))...};
  ErasedMap erased{nullptr, &map.function, &map.dims, operands};
  if constexpr (converts) {
    erased.loop = [](const void* function, Index count, void* const* runs) {
      map_reals<C, Function, SeenAs<C, Out>, SeenAs<C, In>...>(function, count, runs, std::index_sequence<I...>{});
    };
  } else if constexpr (!casts) {
    erased.loop = [](const void* function, Index count, void* const* runs) {
      map_integers(*static_cast<const Function*>(function), count, static_cast<Out*>(runs[0]),
                   static_cast<const ByteForBool<In>*>(runs[I + 1])...);
    };
  } else if constexpr (!OneOf<Out, In...>) {
    erased.loop = [](const void* /*function*/, Index count, void* const* runs) {
      convert_erased<Out, In...>(runs[0], runs[1], count);
    };
  }
  run_map(erased);
}

}  // namespace cpu

template <class C, class Function, class Out, class... In>
void launch(Cpu /*device*/, const Map<C, Function, Out, In...>& map) {
  cpu::erase_and_run(map, std::index_sequence_for<In...>{});
}

/// A fill is a copy of one element.
template <class C, class Out>
void launch(Cpu device, const Map<C, functor::Constant<C>, Out>& fill) {
  const Out element = convert<Out>(fill.function.value);
  Dims zeros;
  while (zeros.rank() < fill.dims.rank()) zeros.push_back(0);
  launch(device, Map<Compute<Out>, functor::Identity, Out, Out>{{}, fill.dims, fill.out, {{&element, zeros}}});
}

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/cpu/impl/map.ipp>
#endif
