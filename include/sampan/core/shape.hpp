// Extents at compile time, and the checks that the compiler makes on them.
#pragma once

#include <cstddef>
#include <sampan/core/dims.hpp>
#include <type_traits>
#include <utility>

namespace sampan {

/// An extent that is known only at run time.
inline constexpr Index dyn = -1;

/// The extents of a tensor, outermost first. Each is a number or `dyn`.
template <Index... Extents>
struct Shape {
  static_assert(sizeof...(Extents) <= max_rank, "a tensor can have at most 8 axes");
  static_assert(((Extents >= 0 || Extents == dyn) && ...), "an extent must be zero or more, or dyn");

  static constexpr int rank = sizeof...(Extents);
  static constexpr int dynamic_count = (0 + ... + (Extents == dyn ? 1 : 0));
  /// The extents, with `dyn` for the unknown ones.
  static constexpr Dims dims() { return Dims{Extents...}; }
};

namespace detail {

template <class>
inline constexpr bool is_shape = false;
template <Index... Extents>
inline constexpr bool is_shape<Shape<Extents...>> = true;

}  // namespace detail

/// Any `Shape<...>`.
template <class S>
concept AnyShape = detail::is_shape<S>;

// A static_assert cannot print numbers, but the name of an undefined type can. These appear only in diagnostics.
namespace diagnostic {

template <Index>
struct Needs;
template <Index>
struct Got;
template <class What, class Needed, class Given>
struct WrongExtent;
template <class What, class Needed, class Given>
struct WrongRank;
template <class What, class Left, class Right>
struct ShapesDiffer;

/// A compiler prints an enumerator by its name, where it would print the constant `dyn` as -1.
enum Unknown { dyn };
template <auto... Extents>
struct Shape;

struct Conversion;
struct Broadcast;

}  // namespace diagnostic

namespace detail {

constexpr bool extents_agree(Index a, Index b) { return a == dyn || b == dyn || a == b; }
/// Of two extents that must be equal, the one that says more.
constexpr Index known_extent(Index a, Index b) { return a == dyn ? b : a; }

/// Whether the two can describe the same tensor. Either may hold `dyn`.
constexpr bool dims_agree(const Dims& a, const Dims& b) {
  if (a.rank() != b.rank()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (!extents_agree(a[axis], b[axis])) return false;
  }
  return true;
}

/// The product of the extents in [first, last), or `dyn` if one of them is.
constexpr Index static_product(const Dims& dims, int first, int last) {
  for (int axis = first; axis < last; ++axis) {
    if (dims[axis] == dyn) return dyn;
  }
  return dims.product(first, last);
}

template <class What, Index Needed, Index Given>
constexpr void require_extent() {
  if constexpr (!extents_agree(Needed, Given)) {
    static_cast<void>(sizeof(diagnostic::WrongExtent<What, diagnostic::Needs<Needed>, diagnostic::Got<Given>>));
  }
}

template <class What, int Needed, int Given>
constexpr void require_rank() {
  if constexpr (Needed != Given) {
    static_cast<void>(sizeof(diagnostic::WrongRank<What, diagnostic::Needs<Needed>, diagnostic::Got<Given>>));
  }
}

template <Index Extent>
constexpr auto shown_extent() {
  if constexpr (Extent == dyn) {
    return diagnostic::dyn;
  } else if constexpr (std::in_range<int>(Extent)) {
    return static_cast<int>(Extent);  // Clang would print an Index as 128L
  } else {
    return Extent;
  }
}

template <Index... Extents>
diagnostic::Shape<shown_extent<Extents>()...>* shown_shape(Shape<Extents...>);
template <class S>
using ShownShape = std::remove_pointer_t<decltype(shown_shape(S{}))>;

template <class What, class Left, class Right, bool Fit = dims_agree(Left::dims(), Right::dims())>
constexpr void require_shapes() {
  if constexpr (!Fit) static_cast<void>(sizeof(diagnostic::ShapesDiffer<What, ShownShape<Left>, ShownShape<Right>>));
}

/// Makes one of these checks within a constant expression, where calling one that fails would give a second error.
constexpr void instantiate(void (* /*check*/)()) {}

template <class Rule, class Axes = std::make_integer_sequence<int, Rule::dims().rank()>>
struct ShapeBuilder;
template <class Rule, int... Axes>
struct ShapeBuilder<Rule, std::integer_sequence<int, Axes...>> {
  using Type = Shape<Rule::dims()[Axes]...>;
};

/// The Shape that `Rule::dims()` computes.
template <class Rule>
using ShapeFrom = typename ShapeBuilder<Rule>::Type;

/// `Axis` counted from the front; negative ones count from the back.
template <class S, int Axis>
constexpr int resolve_axis() {
  static_assert(-S::rank <= Axis && Axis < S::rank, "this tensor has no such axis");
  return Axis < 0 ? Axis + S::rank : Axis;
}

template <class S, int Axis>
inline constexpr Index extent_of = S::dims()[resolve_axis<S, Axis>()];

template <class S, int Axis, Index Extent>
struct WithExtentRule {
  static constexpr Dims dims() { return S::dims().with(resolve_axis<S, Axis>(), Extent); }
};
template <class S, int Axis, Index Extent>
using WithExtent = ShapeFrom<WithExtentRule<S, Axis, Extent>>;

template <class S, int Axis>
struct WithoutAxisRule {
  static constexpr Dims dims() { return S::dims().without(resolve_axis<S, Axis>()); }
};
template <class S, int Axis>
using WithoutAxis = ShapeFrom<WithoutAxisRule<S, Axis>>;

/// `Axis` is a position in the result.
template <class S, int Axis, Index Extent>
struct WithNewAxisRule {
  static_assert(-S::rank - 1 <= Axis && Axis <= S::rank, "the result has no such axis");
  static constexpr int axis = Axis < 0 ? Axis + S::rank + 1 : Axis;
  static constexpr Dims dims() { return S::dims().inserted(axis, Extent); }
};
template <class S, int Axis, Index Extent>
using WithNewAxis = ShapeFrom<WithNewAxisRule<S, Axis, Extent>>;

/// The extent that is `from_back` axes before the last one; 1 beyond the first axis.
constexpr Index aligned_extent(const Dims& dims, int from_back) {
  return from_back < dims.rank() ? dims[dims.rank() - 1 - from_back] : 1;
}

constexpr bool can_broadcast(const Dims& a, const Dims& b) {
  for (int from_back = 0; from_back < max_rank; ++from_back) {
    const Index left = aligned_extent(a, from_back);
    const Index right = aligned_extent(b, from_back);
    if (left != 1 && right != 1 && !extents_agree(left, right)) return false;
  }
  return true;
}

/// NumPy's rule. Either side may hold `dyn`.
constexpr Dims broadcast_dims(const Dims& a, const Dims& b) {
  Dims result;
  for (int from_back = (a.rank() > b.rank() ? a.rank() : b.rank()) - 1; from_back >= 0; --from_back) {
    const Index left = aligned_extent(a, from_back);
    const Index right = aligned_extent(b, from_back);
    result.push_back(left == 1 || (left == dyn && right != 1) ? right : left);
  }
  return result;
}

template <class A, class B>
struct BroadcastRule {
  static constexpr Dims dims() {
    instantiate(require_shapes<diagnostic::Broadcast, A, B, can_broadcast(A::dims(), B::dims())>);
    return broadcast_dims(A::dims(), B::dims());
  }
};
template <class A, class B>
using BroadcastShape = ShapeFrom<BroadcastRule<A, B>>;

/// As in "[dyn, 10]".
std::string pattern_text(const Dims& pattern);

void check_dims(const char* operation, const Dims& pattern, const Dims& dims);

/// Fills in the one `dyn` of `pattern`, if it has one, so that the extents hold `size` elements.
Dims infer_dims(const char* operation, const Dims& pattern, Index size);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/shape.ipp>
#endif
