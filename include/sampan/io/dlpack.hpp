// Sharing tensors with other libraries, without a copy. It needs DLPack's header, 0.6 or later (libdlpack-dev).
#pragma once
#include <sampan/core/begin_header.inc>

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <sampan/tensor/tensor.hpp>
#include <utility>

namespace sampan {

namespace detail {
template <Element T>
constexpr DLDataType dlpack_type();
inline DLManagedTensor* exported(const Array& array, DLDataType type);
inline Array imported(DLManagedTensor* managed, Memory& memory, DType dtype, DLDataType type, const Dims& pattern);
}  // namespace detail

namespace io {

/// Lends the elements, without their graph, until the receiver calls the result's `deleter`. It waits for a GPU.
/// The receiver's kernels may still be queued then: Sampan's next use of that GPU waits for them.
template <AnyTensor X>
[[nodiscard]] DLManagedTensor* to_dlpack(const X& x) {
  return detail::exported(detail::value_of(x).array, detail::dlpack_type<detail::ElementOf<X>>());
}

/// Takes `managed` over, and calls its deleter when the tensor and its views are gone. If it does not fit, that
/// throws, and it is still the caller's. On a GPU, whatever writes it must have finished. Nothing is copied and strides
/// are kept, but a negative one is refused. The versioned form of DLManagedTensor is not supported. On the CPU,
/// backward notices the other side's writes to a tensor that was exchanged before the forward pass.
template <AnyShape S, Element T = float, AnyDevice Device = Cpu>
Tensor<S, T, Device> from_dlpack(DLManagedTensor* managed, Device device = {}) {
  return detail::make_tensor<S, T, Device>(
      {detail::imported(managed, device.memory(), dtype_of<T>, detail::dlpack_type<T>(), S::dims())});
}

}  // namespace io

namespace detail {

template <Element T>
constexpr DLDataType dlpack_type() {
  constexpr std::uint8_t bool_code = 6;  // kDLBool, which headers before 0.8 lack
  std::uint8_t code = std::is_signed_v<T> ? kDLInt : kDLUInt;
  if (Floating<T>) code = std::same_as<T, bfloat16> ? kDLBfloat : kDLFloat;
  return {std::same_as<T, bool> ? bool_code : code, 8 * sizeof(T), 1};
}

inline DLDevice dlpack_device(const Memory& memory) { return {memory.is_host() ? kDLCPU : kDLCUDA, memory.ordinal()}; }

inline DLManagedTensor* exported(const Array& array, DLDataType type) {
  struct Loan {
    // DLPack does not say on which stream the receiver has queued its kernels.
    ~Loan() { array.memory().note_foreign_work(); }

    Array array;
    Dims dims = array.dims();
    Dims strides = array.strides();
    DLManagedTensor managed{};
  };
  void* const data = array.data<void>();
  array.memory().download(nullptr, data, 0);  // waits for a GPU, and throws if that has met bad data
  array.storage().expose();
  auto* const loan = new Loan{array};
  loan->managed = {{data, dlpack_device(array.memory()), array.rank(), type, &loan->dims[0], &loan->strides[0], 0},
                   loan,
                   [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); }};
  return &loan->managed;
}

inline Array imported(DLManagedTensor* managed, Memory& memory, DType dtype, DLDataType type, const Dims& pattern) {
  if (managed == nullptr) fail<ValueError>("from_dlpack: got a null pointer");
  const DLTensor& given = managed->dl_tensor;
  const DLDevice device = dlpack_device(memory);
  if (given.device.device_type != device.device_type ||
      (!memory.is_host() && given.device.device_id != device.device_id)) {
    fail<DeviceError>("from_dlpack: needs a tensor on ", memory.name(), ", but got DLPack's device type ",
                      static_cast<int>(given.device.device_type), ", number ", given.device.device_id);
  }
  if (given.dtype.code != type.code || given.dtype.bits != type.bits || given.dtype.lanes != 1) {
    fail<ValueError>("from_dlpack: needs ", name_of(dtype), ", but got DLPack's type code ", given.dtype.code, " with ",
                     given.dtype.lanes, " x ", given.dtype.bits, " bits");
  }
  Dims dims;
  for (int axis = 0; axis < given.ndim; ++axis) dims.push_back(given.shape[axis]);
  const Index size = checked_size(dims);
  check_dims("from_dlpack", pattern, dims);
  Dims strides = contiguous_strides(dims);
  for (int axis = 0; axis < given.ndim && given.strides != nullptr; ++axis) {
    if (dims[axis] > 1 && size > 0) strides[axis] = given.strides[axis];
    if (strides[axis] < 0) fail<ValueError>("from_dlpack: axis ", axis, " runs backward; make the tensor contiguous");
  }
  std::byte* const data = given.data != nullptr ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  if (size > 0 && (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0)) {
    fail<ValueError>("from_dlpack: the elements' address is null, or not a multiple of their size");
  }
  const auto give_back = [managed](const Storage* storage) {
    storage->memory().wait();  // kernels that read it may still be queued
    delete storage;
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  return Array::on({new Storage(memory, static_cast<void*>(data)), give_back}, dtype, dims).view(dims, strides);
}

}  // namespace detail
}  // namespace sampan

#include <sampan/core/end_header.inc>
