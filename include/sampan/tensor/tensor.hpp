// Tensor: the typed front of the engine.
#pragma once

#include <initializer_list>
#include <memory>
#include <sampan/core/random.hpp>
#include <sampan/core/shape.hpp>
#include <sampan/engine/backward.hpp>
#include <sampan/engine/record.hpp>
#include <sampan/tensor/host_data.hpp>
#include <sampan/tensor/storage_access.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

struct TensorAccess;

const Dims& checked_extents(const Dims& pattern, const Dims& extents);

/// The untyped part of every Tensor.
class TensorBase {
 public:
  // Out of line, or each tensor type of a program would have its own copy of these.
  SAMPAN_NOINLINE TensorBase(const TensorBase&) = default;
  SAMPAN_NOINLINE TensorBase(TensorBase&&) noexcept = default;
  SAMPAN_NOINLINE TensorBase& operator=(const TensorBase&) = default;
  SAMPAN_NOINLINE TensorBase& operator=(TensorBase&&) noexcept = default;
  SAMPAN_NOINLINE ~TensorBase() = default;

  /// False for a default-constructed or moved-from tensor, which any operation refuses.
  bool defined() const { return value_.array.defined(); }
  Dims dims() const { return value_.dims(); }
  /// The number of elements.
  Index size() const { return defined() ? value_.array.size() : 0; }
  /// Whether the elements lie in row-major order without gaps, as they do except in some views.
  bool is_contiguous() const { return value_.array.is_contiguous(); }
  /// Whether operations on this tensor are recorded for backward.
  bool requires_grad() const { return value_.requires_grad(); }
  /// Whether backward has left a gradient here that no optimizer step or clear_grad() has taken away.
  bool has_grad() const { return value_.leaf() != nullptr && value_.leaf()->has_gradient(); }
  void clear_grad();

 protected:
  TensorBase() = default;
  explicit TensorBase(Value&& value);
  const Value& checked() const;

  Value value_;  // NOLINT(*-non-private-member-variables-in-classes)

  friend TensorAccess;
};

}  // namespace detail

/// Any Tensor, Parameter, Buffer or Loss.
template <class X>
concept AnyTensor = std::derived_from<X, detail::TensorBase>;

/// A tensor whose elements have gradients.
template <class X>
concept FloatingTensor = AnyTensor<X> && Floating<typename X::ElementType>;

/// An array of `T` on `Device`, with the extents `S`. It is a handle: copies and views share the elements. It has at
/// most 8 axes.
template <AnyShape S, Element T = float, AnyDevice Device = Cpu>
class Tensor : public detail::TensorBase {
 public:
  using ShapeType = S;
  using ElementType = T;
  using DeviceType = Device;
  static constexpr int rank = S::rank;

  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  /// Points this handle at other elements. To write the elements themselves, use `assign`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  template <class Source>
  void operator=(const Source& /*source*/) && {  // NOLINT(misc-unconventional-assign-operator)
    static_assert(detail::never<Source>,
                  "assigning to a view or another temporary would change nothing: use .assign(source) or .fill(value)");
  }

  /// Copies a container. Flat data is in row-major order, and one `dyn` extent is inferred from its length.
  template <HostData R>
  explicit Tensor(const R& data) : TensorBase({detail::array_from<T>(Device{}.memory(), data, S::dims())}) {
    if constexpr (detail::nesting<R>() > 1) detail::require_rank<diagnostic::Conversion, rank, detail::nesting<R>()>();
  }
  /// Copies a container that has these extents.
  template <HostData R>
  Tensor(const R& data, const Dims& extents)
      : TensorBase({detail::array_from<T>(Device{}.memory(), data, admitted(extents))}) {}
  /// Copies row-major host memory.
  template <std::same_as<T> U>
  Tensor(const U* const& data, const Dims& extents)
      : TensorBase({detail::Array::from_host(Device{}.memory(), dtype_of<T>, admitted(extents, data), data)}) {}
  template <std::same_as<T> U>
  Tensor(U* const& data, const Dims& extents) : Tensor(static_cast<const U*>(data), extents) {}
  // A template only so that {{1}, {2}} prefers the constructor below.
  template <class = void>
  Tensor(std::initializer_list<Compute<T>> values)
      : TensorBase({detail::array_from<T>(Device{}.memory(), values, S::dims())}) {}
  Tensor(std::initializer_list<std::initializer_list<Compute<T>>> rows)
    requires(rank == 2)
      : TensorBase({detail::array_from<T>(Device{}.memory(), rows, S::dims())}) {}

  /// The same tensor under another shape type. Extents that become static are checked now.
  template <AnyShape Other>
    requires(!std::same_as<Other, S> && detail::dims_agree(S::dims(), Other::dims()))
  Tensor(const Tensor<Other, T, Device>& other) : TensorBase(other) {
    if (defined()) admitted(dims());
  }

  // In the factories, `extents` lists every axis, and can be left out if none is `dyn`.

  static Tensor zeros(const Dims& extents = static_dims()) {
    return wrap(detail::zeros<T>(Device{}, admitted(extents)));
  }
  static Tensor ones(const Dims& extents = static_dims()) { return full(1, extents); }
  static Tensor full(Number auto value, const Dims& extents = static_dims()) {
    return wrap(detail::filled<T>(Device{}, admitted(extents), detail::checked_element<T>(value)));
  }
  /// Uniform in [0, 1).
  static Tensor rand(const Dims& extents = static_dims())
    requires Floating<T>
  {
    return wrap(detail::drawn<T>(Device{}, admitted(extents), detail::UniformDraw{0, 1}));
  }
  /// Normal, with mean 0 and variance 1.
  static Tensor randn(const Dims& extents = static_dims())
    requires Floating<T>
  {
    return wrap(detail::drawn<T>(Device{}, admitted(extents), detail::NormalDraw{0, 1}));
  }
  /// Uses row-major memory of the device in place. It must outlive the tensor, its views and any graph that uses it.
  static Tensor borrow(T* data, const Dims& extents = static_dims()) {
    return wrap(detail::Array::borrowed(Device{}.memory(), dtype_of<T>, admitted(extents, data), data));
  }

  /// The extent of an axis; negative ones count from the back.
  template <int Axis>
  Index extent() const {
    return dims()[detail::resolve_axis<S, Axis>()];
  }
  Device device() const { return Device::owning(checked().array.memory()); }

  /// The only element.
  T item() const {
    if (checked().array.size() != 1) detail::fail<ShapeError>("item: needs one element, but the tensor is ", dims());
    return detail::read_element<T>(value_.array, 0);
  }
  /// One element, with its position checked.
  template <std::integral... Position>
    requires(sizeof...(Position) == rank)
  T at(Position... position) const {
    return detail::read_element<T>(value_.array,
                                   detail::checked_offset(checked().array, {static_cast<Index>(position)...}));
  }
  /// The elements in row-major order.
  std::vector<T> to_vector() const {
    const detail::Array host = detail::on_host<T>(device(), value_.array);
    return std::vector<T>(host.data<T>(), host.data<T>() + host.size());
  }
  /// The memory of a contiguous tensor, on its device.
  const T* data() const { return static_cast<const T*>(detail::contiguous_address(checked().array)); }
  /// The same, for writing. On the CPU, backward notices later writes through the pointer too. For a parameter after
  /// its next update, and on a GPU, ask again for each write. To notice them, it reads such a tensor twice more, as it
  /// does borrowed memory.
  T* mutable_data() {
    void* const address = detail::contiguous_address(checked().array);
    detail::begin_raw_write(value_);
    return static_cast<T*>(address);
  }

  /// Writes `source`, broadcast if need be, over the elements. Nothing is recorded for backward, so a source that needs
  /// a gradient is refused, unless it updates a parameter or a gradient, or is one parameter copied to another.
  template <AnyShape Other>
  void assign(const Tensor<Other, T, Device>& source) {
    detail::require_shapes<diagnostic::Broadcast, S, Other,
                           (Other::rank <= rank && detail::can_broadcast(S::dims(), Other::dims()))>();
    detail::refuse_cut("assign", checked(), source.checked());
    detail::write_in_place<T, Device>(checked(), source.checked().array);
  }
  void fill(Number auto value) {
    detail::write_in_place<T, Device>(checked(), detail::filled<T>(device(), {}, detail::checked_element<T>(value)));
  }

  /// The same elements, cut off from the graph.
  Tensor detach() const { return wrap(checked().array); }

  /// Makes this handle, and copies made of it from now on, an input whose gradient backward keeps.
  Tensor& set_requires_grad() &
        requires Floating<T>
  {
    if (checked().node == nullptr) {
      value_.node = std::make_shared<detail::Leaf>(value_.array, detail::accumulate_gradient<T, Device>);
      value_.from_gradient = false;
    }
    leaf("set_requires_grad").frozen = false;
    return *this;
  }
  Tensor set_requires_grad() &&
        requires Floating<T>
  {
    return set_requires_grad();
  }

  /// The sum of the gradients that backward has left here, which `assign` can change; zeros if there are none.
  /// It has no graph, so backward refuses a loss that is computed from it, unless it is detached.
  Tensor grad() const
    requires Floating<T>
  {
    detail::Leaf& holder = leaf("grad");
    holder.settle_gradient(true);
    Tensor gradient = wrap(holder.gradient.defined() ? holder.gradient : detail::zeros<T>(device(), dims()));
    gradient.value_.from_gradient = true;
    return gradient;
  }

  /// Adds the gradient of this scalar to every parameter and input that it depends on. Several threads can do so at
  /// once, each on a graph of its own.
  void backward(BackwardOptions options = {}) const
    requires Floating<T>
  {
    static_assert(rank == 0, "backward() needs a scalar: reduce with sum or mean, or use backward_with(gradient)");
    detail::backward_to_all(checked(), detail::filled<T>(device(), {}, 1), options);
  }
  /// The same for any tensor, given the gradient of the loss with respect to it.
  void backward_with(const Tensor& gradient, BackwardOptions options = {}) const
    requires Floating<T>
  {
    detail::check_dims("backward_with", checked().dims(), gradient.checked().dims());
    const auto here = detail::device_of<Device>("backward_with", value_.array, gradient.value_.array);
    // A copy, because it may end up as a leaf's gradient, where the caller's later writes must not reach.
    detail::backward_to_all(value_, detail::map<T>(here, dims(), detail::functor::Identity{}, gradient.value_.array),
                            options);
  }

 protected:
  explicit Tensor(detail::Value&& value, std::in_place_t /*tag*/) : TensorBase(std::move(value)) {}

  detail::Leaf& leaf(const char* operation) const {
    if (checked().leaf() == nullptr) {
      detail::fail<AutogradError>(
          operation, value_.node == nullptr
                         ? ": this tensor keeps no gradient; call set_requires_grad() on it before the forward pass"
                         : ": this tensor is the result of an operation; only parameters and inputs keep gradients, so "
                           "detach() it first");
    }
    return *value_.leaf();
  }

  static constexpr Dims static_dims() {
    static_assert(S::dynamic_count == 0, "this shape has dyn extents, so give all the extents: zeros({64, 10})");
    return S::dims();
  }

 private:
  static const Dims& admitted(const Dims& extents) { return detail::checked_extents(S::dims(), extents); }
  static const Dims& admitted(const Dims& extents, const T* data) {
    if (admitted(extents).product() > 0 && data == nullptr)
      detail::fail<ValueError>("Tensor: the data of ", extents, " is a null pointer");
    return extents;
  }
  static Tensor wrap(detail::Array array) { return Tensor(detail::Value{std::move(array)}, std::in_place); }

  template <AnyShape, Element, AnyDevice>
  friend class Tensor;
  friend detail::TensorAccess;
};

namespace detail {

struct TensorAccess {
  static const Value& value(const TensorBase& tensor) { return tensor.checked(); }
  static const Value& value_or_absent(const TensorBase& tensor) { return tensor.value_; }
  template <class Result>
  static Result wrap(Value&& value) {
    return Result(std::move(value), std::in_place);
  }
};

/// The way from the typed front to the engine.
inline const Value& value_of(const TensorBase& tensor) { return TensorAccess::value(tensor); }
/// For an optional operand, which a tensor that holds nothing leaves out.
inline const Value& optional_value_of(const TensorBase& tensor) { return TensorAccess::value_or_absent(tensor); }

/// The way back. The caller vouches for the static type.
template <AnyShape S, Element T, AnyDevice Device>
Tensor<S, T, Device> make_tensor(Value value) {
  return TensorAccess::wrap<Tensor<S, T, Device>>(std::move(value));
}

template <AnyTensor X>
using ShapeOf = typename X::ShapeType;
template <AnyTensor X>
using ElementOf = typename X::ElementType;
template <AnyTensor X>
using DeviceOf = typename X::DeviceType;

/// A tensor with the element type and the device of `X`.
template <AnyTensor X, AnyShape S = ShapeOf<X>>
Tensor<S, ElementOf<X>, DeviceOf<X>> tensor_like(Value value) {
  return TensorAccess::wrap<Tensor<S, ElementOf<X>, DeviceOf<X>>>(std::move(value));
}

template <AnyTensor A, AnyTensor B>
constexpr void require_same_device() {
  static_assert(std::same_as<DeviceOf<A>, DeviceOf<B>>,
                "the tensors are on different devices: move one with to_device");
}

template <AnyTensor A, AnyTensor B>
constexpr void require_same_kind() {
  require_same_device<A, B>();
  static_assert(std::same_as<ElementOf<A>, ElementOf<B>>, "the element types differ: convert one with cast<T>");
}

/// A layer's parameters are in the type that its input is computed in.
template <AnyTensor X, AnyTensor Weight>
constexpr void require_weight_for() {
  require_same_device<X, Weight>();
  static_assert(Floating<ElementOf<X>>, "this layer needs floating-point input: convert it with cast<float>");
  static_assert(
      !Floating<ElementOf<X>> || std::same_as<ElementOf<Weight>, Compute<ElementOf<X>>>,
      "the element types differ: float parameters take float, bfloat16 or float16, and double ones take double");
}

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/tensor.ipp>
#endif
