// Extents at run time.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <sampan/core/error.hpp>
#include <string>

namespace sampan {

/// The most axes that a tensor can have.
inline constexpr int max_rank = 8;

/// A short list of extents (or strides, or axes), held inline.
class Dims {
 public:
  /// Any integer, so that `{data.size(), 3}` needs no cast.
  struct Item {
    template <std::integral N>
    constexpr Item(N number) : value(static_cast<Index>(number)) {}
    Index value;
  };

  constexpr Dims() = default;
  constexpr Dims(std::initializer_list<Item> items) {
    for (const Item item : items) push_back(item.value);
  }

  constexpr int rank() const { return rank_; }
  constexpr Index& operator[](int axis) { return values_[static_cast<std::size_t>(axis)]; }
  constexpr Index operator[](int axis) const { return values_[static_cast<std::size_t>(axis)]; }
  constexpr Index back() const { return (*this)[rank_ - 1]; }
  constexpr const Index* begin() const { return values_.data(); }
  constexpr const Index* end() const { return values_.data() + rank_; }

  /// The product of the extents of the axes from `first` up to, but without, `last`.
  constexpr Index product(int first, int last) const {
    Index result = 1;
    for (int axis = first; axis < last; ++axis) result *= (*this)[axis];
    return result;
  }
  /// The number of elements.
  constexpr Index product() const { return product(0, rank_); }

  constexpr void push_back(Index value) {
    // Unsigned, or GCC 12 imagines a negative rank and warns of the store below.
    if (static_cast<unsigned>(rank_) >= max_rank) refuse_another_axis();
    (*this)[rank_++] = value;
  }

  /// A copy in which `axis` has `value`.
  constexpr Dims with(int axis, Index value) const {
    Dims result = *this;
    result[axis] = value;
    return result;
  }
  /// A copy that lacks `axis`.
  constexpr Dims without(int axis) const {
    Dims result;
    for (int from = 0; from < rank_; ++from) {
      if (from != axis) result.push_back((*this)[from]);
    }
    return result;
  }
  /// A copy with a new axis at position `axis`.
  constexpr Dims inserted(int axis, Index value) const {
    Dims result;
    for (int to = 0; to <= rank_; ++to) result.push_back(to == axis ? value : (*this)[to < axis ? to : to - 1]);
    return result;
  }
  /// A copy whose axis i is this one's axis `order[i]`.
  constexpr Dims permuted(const Dims& order) const {
    Dims result;
    for (const Index axis : order) result.push_back((*this)[static_cast<int>(axis)]);
    return result;
  }

  /// As in "[64, 10]".
  std::string to_string() const;

  // Unused places are always zero.
  friend constexpr bool operator==(const Dims&, const Dims&) = default;

 private:
  [[noreturn]] static void refuse_another_axis();

  std::array<Index, max_rank> values_{};
  int rank_ = 0;
};

namespace detail {

/// The strides, in elements, of a row-major array without gaps.
constexpr Dims contiguous_strides(const Dims& dims) {
  Dims strides = dims;
  Index stride = 1;
  for (int axis = dims.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= dims[axis];
  }
  return strides;
}

/// Whether these strides visit memory in row-major order without gaps. Axes of extent one can have any stride.
constexpr bool is_contiguous(const Dims& dims, const Dims& strides) {
  Index expected = 1;
  bool dense = true;
  for (int axis = dims.rank() - 1; axis >= 0; --axis) {
    dense = dense && (dims[axis] == 1 || strides[axis] == expected);
    expected *= dims[axis];
  }
  return dense || expected == 0;
}

/// The permutation that undoes `order`.
constexpr Dims inverse_permutation(const Dims& order) {
  Dims inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) inverse[static_cast<int>(order[axis])] = axis;
  return inverse;
}

/// The number of elements, for extents that come from a user: refuses negative ones and products that overflow.
Index checked_size(const Dims& dims);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/dims.ipp>
#endif
