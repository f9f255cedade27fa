// What parameters and buffers share: value semantics, ties, and the order of their axes in files.
#pragma once

#include <memory>
#include <sampan/tensor/part_mark.hpp>
#include <sampan/tensor/tensor.hpp>
#include <utility>

namespace sampan::detail {

struct StateAccess;

/// Decides, in place of a deep copy, what the copy of a parameter or a buffer holds.
struct SAMPAN_VISIBLE TensorCopier {
  virtual ~TensorCopier() = default;
  virtual Value copy_tensor(const Value& original) = 0;
  virtual bool has_made(const Array& array) const = 0;
};

/// Takes `array` as it is.
template <Floating T, AnyDevice Device>
Value parameter_value(const Array& array) {
  auto leaf = std::make_shared<Leaf>(array, accumulate_gradient<T, Device>);
  leaf->is_parameter = true;
  return {array, std::move(leaf)};
}

/// A parameter or a buffer with a copy of the elements.
template <Element T, AnyDevice Device, bool Trainable>
SAMPAN_NOINLINE Value owned_value(const Value& from) {
  const Array array = map<T>(Device::owning(from.array.memory()), from.dims(), functor::Identity{}, from.array);
  if constexpr (Trainable) {
    return parameter_value<T, Device>(array);
  } else {
    return {array};
  }
}

/// Shared by the parameters or buffers that are tied to each other. One that was never tied may have none.
using Holder = std::shared_ptr<const void>;

/// While one lives, tied tensors can be copied on this thread. Its maker must tie the copies.
class [[nodiscard]] CloneScope {
 public:
  CloneScope() : previous_(std::exchange(thread_context().clones, true)) {}
  CloneScope(const CloneScope&) = delete;
  CloneScope& operator=(const CloneScope&) = delete;
  ~CloneScope() { thread_context().clones = previous_; }

 private:
  bool previous_;
};

/// Members are copied one by one, so the copy of a tied tensor cannot know which other copy to be tied to.
void refuse_copy_of_tied(const Value& original, const Holder& holder);
/// The holder for a new copy. With it, backward can tell that a copy of a trained parameter has gone.
Holder holder_of_copy(const Value& original, const Value& copy);
const Holder& made_if_absent(Holder& holder);

template <Element T, AnyDevice Device, bool Trainable>
SAMPAN_NOINLINE Value copy_of_owned(const Value& from, const Holder& holder) {
  if (!from.array.defined()) return {};
  if (TensorCopier* const copier = thread_context().copier) return copier->copy_tensor(from);
  refuse_copy_of_tied(from, holder);
  Value copy = owned_value<T, Device, Trainable>(from);
  if constexpr (Trainable) copy.node->frozen = from.node->frozen;
  return copy;
}

SAMPAN_PREBUILT(Value parameter_value<float, Cpu>(const Array&));
SAMPAN_PREBUILT(Value owned_value<float, Cpu, true>(const Value&));
SAMPAN_PREBUILT(Value owned_value<float, Cpu, false>(const Value&));
SAMPAN_PREBUILT(Value copy_of_owned<float, Cpu, true>(const Value&, const Holder&));
SAMPAN_PREBUILT(Value copy_of_owned<float, Cpu, false>(const Value&, const Holder&));

/// Replicas and stages run side by side, and would race on a tensor that they share.
inline void refuse_shared_write(const Array& array, bool is_parameter) {
  const TensorCopier* const replica = thread_context().replica;
  if (replica == nullptr || (!is_parameter && replica->has_made(array))) return;
  fail<ValueError>("a replica or a pipeline's stage writes a ", is_parameter ? "parameter" : "captured buffer", " of ",
                   array.dims(), ", which the others use at the same time; write it outside the loss function");
}

void check_file_axes(const Dims& file_axes, int rank);

/// What an OwnedTensor has besides its value.
struct Ownership {
  // Out of line, or each layer of a program would have its own copies of these.
  SAMPAN_NOINLINE Ownership() = default;
  SAMPAN_NOINLINE explicit Ownership(const Dims& axes) : file_axes(axes) {}
  SAMPAN_NOINLINE Ownership(Ownership&&) noexcept = default;
  SAMPAN_NOINLINE Ownership& operator=(Ownership&& other) noexcept {
    adopt_file_axes(other);
    holder = std::move(other.holder);
    return *this;
  }
  SAMPAN_NOINLINE ~Ownership() = default;

  /// Giving a layer's weight a new value must not change how the layer is saved.
  void adopt_file_axes(const Ownership& other) {
    if (other.file_axes.rank() > 0) file_axes = other.file_axes;
  }

  Dims file_axes;
  mutable Holder holder;
  PartMark mark;
};

/// A contiguous tensor with value semantics. Copying is deep, and moving keeps its identity. Assigning a copy of the
/// same extents writes in place, so optimizers and ties keep pointing at it. One that is tied is copied only by clone.
template <AnyShape S, Element T, AnyDevice Device, bool Trainable>
class OwnedTensor : public Tensor<S, T, Device> {
  using Base = Tensor<S, T, Device>;

 public:
  /// Holds nothing, like the bias of a layer without one. Saving and optimizers pass over it.
  OwnedTensor() = default;

  /// Starts as a copy of `initial`. In files, axis i is this tensor's axis `file_axes[i]`; by default, axis i.
  explicit OwnedTensor(const Base& initial, const Dims& file_axes = {})
      : Base(owned_value<T, Device, Trainable>(value_of(initial)), std::in_place), own_(file_axes) {
    check_file_axes(file_axes, S::rank);
    if (!Trainable && value_of(initial).leaf() == nullptr) refuse_cut("Buffer", this->value_, value_of(initial));
  }

  OwnedTensor(const OwnedTensor& other)
      : Base(copy_of_owned<T, Device, Trainable>(other.value_, other.own_.holder), std::in_place),
        own_(other.own_.file_axes) {
    own_.holder = holder_of_copy(other.value_, this->value_);
  }
  OwnedTensor(OwnedTensor&&) noexcept = default;
  ~OwnedTensor() = default;

  OwnedTensor& operator=(const OwnedTensor& other) {
    if (this == &other) return *this;
    check_write();
    if (this->defined() && other.defined() && this->dims() == other.dims()) {
      this->value_.array.overwrite(other.value_.array);
    } else {
      this->value_ = copy_of_owned<T, Device, Trainable>(other.value_, other.own_.holder);
      own_.holder = holder_of_copy(other.value_, this->value_);
    }
    own_.adopt_file_axes(other.own_);
    return *this;
  }

  OwnedTensor& operator=(OwnedTensor&& other) noexcept {
    own_ = std::move(other.own_);
    TensorBase::operator=(std::move(other));
    return *this;
  }

  // As Tensor's.

  T* mutable_data() {
    check_write();
    return Base::mutable_data();
  }
  template <AnyShape Other>
  void assign(const Tensor<Other, T, Device>& source) {
    check_write();
    Base::assign(source);
  }
  void fill(Number auto value) {
    check_write();
    Base::fill(value);
  }

  /// From now on this is `other`: one value, one gradient, one update. Tie before making an optimizer.
  template <AnyShape Other>
  void tie_to(const OwnedTensor<Other, T, Device, Trainable>& other) {
    require_shapes<diagnostic::Conversion, S, Other>();
    check_dims("tie_to", this->defined() ? this->dims() : S::dims(), value_of(other).dims());
    this->value_ = value_of(other);
    own_.holder = made_if_absent(other.own_.holder);
  }

 private:
  void check_write() const {
    if (this->defined()) refuse_shared_write(this->value_.array, Trainable);
  }

  Ownership own_;

  template <AnyShape, Element, AnyDevice, bool>
  friend class OwnedTensor;
  friend StateAccess;
};

struct StateAccess {
  template <class S, class T, class Device, bool Trainable>
  static const Dims& file_axes(const OwnedTensor<S, T, Device, Trainable>& tensor) {
    return tensor.own_.file_axes;
  }
  template <class S, class T, class Device, bool Trainable>
  static Value& value(OwnedTensor<S, T, Device, Trainable>& tensor) {
    return tensor.value_;
  }
  template <class S, class T, class Device, bool Trainable>
  static Holder& holder(OwnedTensor<S, T, Device, Trainable>& tensor) {
    return tensor.own_.holder;
  }
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/owned_tensor.ipp>
#endif
