// The bodies of core/array.hpp.
#pragma once

#include <sampan/core/array.hpp>
#include <sampan/core/small_blocks.hpp>

namespace sampan::detail {

SAMPAN_BODY void refuse_remote_use() {
  fail<DeviceError>(
      "this table lies on parameter servers, so it can only be looked up, saved, loaded and given a random "
      "initialiser; "
      "to use it otherwise, make it outside the job's build()");
}

SAMPAN_BODY Storage::Storage(Memory& memory, std::size_t bytes)
    : memory_(&memory), data_(memory.allocate(bytes)), bytes_(bytes), is_remote_(memory.is_remote()) {}

SAMPAN_BODY Storage::~Storage() {
  if (owned_) memory_->release(data_, bytes_);
}

SAMPAN_BODY SAMPAN_NOINLINE Array::Array(Memory& memory, DType dtype, const Dims& dims)
    : storage_(std::allocate_shared<Storage>(SmallAllocator<Storage>{}, memory,
                                             static_cast<std::size_t>(checked_size(dims)) * size_of(dtype))),
      dims_(dims),
      strides_(contiguous_strides(dims)),
      dtype_(dtype) {}

SAMPAN_BODY SAMPAN_NOINLINE Array Array::zeros(Memory& memory, DType dtype, const Dims& dims) {
  Array result(memory, dtype, dims);
  memory.zero(result.address(), result.bytes());
  return result;
}

SAMPAN_BODY Array Array::from_host(Memory& memory, DType dtype, const Dims& dims, const void* host) {
  Array result(memory, dtype, dims);
  memory.upload(result.address(), host, result.bytes());
  return result;
}

SAMPAN_BODY Array Array::borrowed(Memory& memory, DType dtype, const Dims& dims, void* data) {
  return on(std::allocate_shared<Storage>(SmallAllocator<Storage>{}, memory, data), dtype, dims);
}

SAMPAN_BODY Array Array::on(std::shared_ptr<Storage> storage, DType dtype, const Dims& dims) {
  checked_size(dims);
  Array result;
  result.storage_ = std::move(storage);
  result.dims_ = dims;
  result.strides_ = contiguous_strides(dims);
  result.dtype_ = dtype;
  return result;
}

SAMPAN_BODY Array::Array(const Array& whole, const Dims& dims, const Dims& strides)
    : storage_(whole.storage_),
      offset_(whole.offset_),
      dims_(dims),
      strides_(strides),
      dtype_(whole.dtype_),
      is_contiguous_(detail::is_contiguous(dims, strides)) {}

SAMPAN_BODY SAMPAN_NOINLINE void Array::reset() {
  if (!defined()) return;
  storage_.reset();
  offset_ = 0;
  dims_ = strides_ = Dims{};
  dtype_ = DType::f32;
  is_contiguous_ = true;
}

SAMPAN_BODY void* Array::address() const {
  if (!storage_) return nullptr;
  return static_cast<std::byte*>(storage_->data()) + offset_ * static_cast<Index>(size_of(dtype_));
}

SAMPAN_BODY SAMPAN_NOINLINE Array Array::view(const Dims& dims, const Dims& strides, Index shift) const {
  Array result(*this, dims, strides);
  if (dims.product() > 0) result.offset_ += shift;
  return result;
}

SAMPAN_BODY SAMPAN_NOINLINE Array Array::reshaped(const Dims& dims) const {
  return view(dims, contiguous_strides(dims));
}

SAMPAN_BODY SAMPAN_NOINLINE Array Array::swapped(int axis, int other) const {
  Array result = *this;
  std::swap(result.dims_[axis], result.dims_[other]);
  std::swap(result.strides_[axis], result.strides_[other]);
  result.is_contiguous_ = detail::is_contiguous(result.dims_, result.strides_);
  return result;
}

SAMPAN_BODY Array Array::sliced(int axis, Index start, Index count, Index step) const {
  return view(dims_.with(axis, count), strides_.with(axis, strides_[axis] * step), start * strides_[axis]);
}

SAMPAN_BODY SAMPAN_NOINLINE Dims Array::broadcast_strides(const Dims& dims) const {
  Dims strides = dims;
  const int added = dims.rank() - rank();
  for (int axis = 0; axis < dims.rank(); ++axis) {
    strides[axis] = axis < added || dims_[axis - added] == 1 ? 0 : strides_[axis - added];
  }
  return strides;
}

SAMPAN_BODY SAMPAN_NOINLINE Array Array::copied_to(Memory& target) const {
  Array result(target, dtype_, dims_);
  result.overwrite(*this);
  return result;
}

SAMPAN_BODY SAMPAN_NOINLINE void Array::overwrite(const Array& source) const {
  if (&memory() == &source.memory()) {
    memory().copy(address(), source.address(), bytes());
  } else if (source.memory().is_host()) {
    memory().upload(address(), source.address(), bytes());
  } else if (memory().is_host()) {
    source.memory().download(address(), source.address(), bytes());
  } else {
    const Array staged(Cpu::memory(), dtype_, dims_);
    source.memory().download(staged.address(), source.address(), bytes());
    memory().upload(address(), staged.address(), bytes());
  }
  mark_changed();
}

SAMPAN_BODY SAMPAN_NOINLINE void Array::mark_changed() const {
  storage_->mark_changed();
  if (auto* const replayables = thread_context().replayables) {
    replayables->push_back(std::make_shared<ReplayedWrite>(storage_));
  }
}

SAMPAN_BODY void Array::ReplayedWrite::replay() const {
  if (const std::shared_ptr<Storage> alive = storage.lock()) alive->mark_changed();
}

}  // namespace sampan::detail
