// Reading a user's own containers, flat or nested, into an array.
#pragma once

#include <iterator>
#include <sampan/core/array.hpp>
#include <sampan/core/shape.hpp>
#include <type_traits>
#include <utility>

namespace sampan {
namespace detail {

template <class T>
concept HostNumber = Number<T> || SmallFloat<T>;

template <class R>
using ItemOf = std::iter_value_t<decltype(std::begin(std::declval<const R&>()))>;

/// Eigen gives a matrix a `begin` that returns void, and the items of a JSON value are JSON values.
template <class R>
concept SizedRange = requires(const R& range) {
  std::size(range);
  typename ItemOf<R>;
} && !std::same_as<ItemOf<R>, R>;

/// How many ranges deep the numbers lie; negative if there are none.
template <class R>
constexpr int nesting() {
  if constexpr (HostNumber<R>) {
    return 0;
  } else if constexpr (SizedRange<R>) {
    return nesting<ItemOf<R>>() < 0 ? -1 : nesting<ItemOf<R>>() + 1;
  } else {
    return -1;
  }
}

}  // namespace detail

/// A C array, std::array, std::vector, std::span or the like, of numbers or of further such ranges.
template <class R>
concept HostData = (detail::nesting<R>() > 0);

namespace detail {

/// `value`, unless it is an integer that the integer type `T` cannot hold.
template <class T, HostNumber N>
N checked_element(N value) {
  if constexpr (Integer<T> && std::integral<N>) {
    if (!std::in_range<T>(+value))
      fail<ValueError>("Tensor: ", value, " does not fit the element type ", name_of(dtype_of<T>));
  }
  return value;
}

/// Appends the extents that the first item of each level has. Below an empty range they are `dyn`.
template <class R>
void append_nested_dims(Dims& dims, const R& range) {
  dims.push_back(static_cast<Index>(std::size(range)));
  if constexpr (nesting<R>() > 1) {
    if (std::size(range) > 0) return append_nested_dims(dims, *std::begin(range));
    for (int level = 1; level < nesting<R>(); ++level) dims.push_back(dyn);
  }
}

template <class T, class R>
void flatten_into(T*& out, const R& range, const Dims& dims, int axis) {
  if (static_cast<Index>(std::size(range)) != dims[axis]) {
    fail<ShapeError>("Tensor: the rows differ in length; on axis ", axis, " the first has ", dims[axis],
                     " items and another has ", std::size(range));
  }
  for (const auto& item : range) {
    if constexpr (nesting<R>() > 1) {
      flatten_into(out, item, dims, axis + 1);
    } else {
      *out++ = convert<T>(checked_element<T>(static_cast<ItemOf<R>>(item)));
    }
  }
}

/// Flat data fills any `pattern` of the right size, whose one `dyn` is inferred. Nested data must have its extents.
template <Element T, HostData R>
Array array_from(Memory& memory, const R& range, const Dims& pattern) {
  Dims nested;
  append_nested_dims(nested, range);
  Dims dims;
  if constexpr (nesting<R>() == 1) {
    dims = infer_dims("Tensor", pattern, nested[0]);
  } else {
    check_dims("Tensor", pattern, nested);
    for (int axis = 0; axis < nested.rank(); ++axis) {
      const Index extent = known_extent(nested[axis], pattern[axis]);
      dims.push_back(extent == dyn ? 0 : extent);
    }
  }
  const Array host(Cpu::memory(), dtype_of<T>, dims);
  T* out = host.data<T>();
  flatten_into(out, range, nested, 0);
  return memory.is_host() ? host : host.copied_to(memory);
}

}  // namespace detail
}  // namespace sampan
