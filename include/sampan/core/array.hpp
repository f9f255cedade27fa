// The engine's view of a tensor: memory, extents and strides, with no static type and no gradient.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <sampan/core/device.hpp>
#include <sampan/core/dims.hpp>
#include <sampan/core/element.hpp>
#include <utility>

namespace sampan::detail {

[[noreturn]] inline void refuse_remote_use() {
  fail<DeviceError>(
      "this table lies on parameter servers, so it can only be looked up, saved, loaded and given a random "
      "initialiser; "
      "to use it otherwise, make it outside the job's build()");
}

/// A block of one device's memory.
class Storage {
 public:
  Storage(Memory& memory, std::size_t bytes)
      : memory_(&memory), data_(memory.allocate(bytes)), bytes_(bytes), is_remote_(memory.is_remote()) {}
  /// Someone else's memory.
  Storage(Memory& memory, void* borrowed) : memory_(&memory), data_(borrowed), owned_(false) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (owned_) memory_->release(data_, bytes_);
  }

  Memory& memory() const { return *memory_; }
  void* data() const { return data_; }
  bool owned() const { return owned_; }
  bool is_remote() const { return is_remote_; }

  /// Counts writes in place, so that backward can tell that a value it saved has changed.
  std::uint64_t version() const { return version_; }
  void mark_changed() { ++version_; }

 private:
  Memory* memory_;
  void* data_;
  std::size_t bytes_ = 0;
  std::uint64_t version_ = 0;
  bool owned_ = true;
  bool is_remote_ = false;
};

/// A strided window on a Storage. Copies share the memory. A default-constructed one stands for "absent".
class Array {
 public:
  Array() = default;

  // Arrays are copied and dropped all over the library, which compiles sooner with these out of line.
  SAMPAN_NOINLINE Array(const Array&) = default;
  SAMPAN_NOINLINE Array(Array&&) noexcept = default;
  SAMPAN_NOINLINE Array& operator=(const Array&) = default;
  SAMPAN_NOINLINE Array& operator=(Array&&) noexcept = default;
  SAMPAN_NOINLINE ~Array() = default;

  /// Contiguous and uninitialised.
  SAMPAN_NOINLINE Array(Memory& memory, DType dtype, const Dims& dims)
      : storage_(std::make_shared<Storage>(memory, static_cast<std::size_t>(checked_size(dims)) * size_of(dtype))),
        dims_(dims),
        strides_(contiguous_strides(dims)),
        dtype_(dtype) {}

  SAMPAN_NOINLINE static Array zeros(Memory& memory, DType dtype, const Dims& dims) {
    Array result(memory, dtype, dims);
    memory.zero(result.address(), result.bytes());
    return result;
  }

  static Array from_host(Memory& memory, DType dtype, const Dims& dims, const void* host) {
    Array result(memory, dtype, dims);
    memory.upload(result.address(), host, result.bytes());
    return result;
  }

  static Array borrowed(Memory& memory, DType dtype, const Dims& dims, void* data) {
    return on(std::make_shared<Storage>(memory, data), dtype, dims);
  }

  /// Contiguous, from the start of `storage`.
  static Array on(std::shared_ptr<Storage> storage, DType dtype, const Dims& dims) {
    checked_size(dims);
    Array result;
    result.storage_ = std::move(storage);
    result.dims_ = dims;
    result.strides_ = contiguous_strides(dims);
    result.dtype_ = dtype;
    return result;
  }

  bool defined() const { return storage_ != nullptr; }
  const Dims& dims() const { return dims_; }
  const Dims& strides() const { return strides_; }
  int rank() const { return dims_.rank(); }
  Index size() const { return dims_.product(); }
  std::size_t bytes() const { return static_cast<std::size_t>(size()) * size_of(dtype_); }
  DType dtype() const { return dtype_; }
  SAMPAN_NOINLINE bool is_contiguous() const { return detail::is_contiguous(dims_, strides_); }
  Storage& storage() const { return *storage_; }
  std::weak_ptr<const Storage> weak_storage() const { return storage_; }
  Memory& memory() const { return storage_->memory(); }
  bool shares_storage(const Array& other) const { return storage_ == other.storage_; }
  /// Whether writing here can be seen through no other array.
  bool is_exclusive() const { return storage_.use_count() == 1 && storage_->owned() && is_contiguous(); }

  /// The first element; null for an absent array.
  void* address() const {
    if (!storage_) return nullptr;
    return static_cast<std::byte*>(storage_->data()) + offset_ * static_cast<Index>(size_of(dtype_));
  }
  /// Of a remote array, only bytes can be asked for, to be passed to its memory.
  template <class T>
  T* data() const {
    if (!std::same_as<T, std::byte> && storage_ && storage_->is_remote()) refuse_remote_use();
    return static_cast<T*>(address());
  }

  /// Another window on the same memory, starting `shift` elements further on.
  SAMPAN_NOINLINE Array view(const Dims& dims, const Dims& strides, Index shift = 0) const {
    Array result = *this;
    result.dims_ = dims;
    result.strides_ = strides;
    if (dims.product() > 0) result.offset_ += shift;
    return result;
  }
  /// Needs a contiguous array with as many elements.
  SAMPAN_NOINLINE Array reshaped(const Dims& dims) const { return view(dims, contiguous_strides(dims)); }
  Array permuted(const Dims& order) const { return view(dims_.permuted(order), strides_.permuted(order)); }
  Array sliced(int axis, Index start, Index count, Index step = 1) const {
    return view(dims_.with(axis, count), strides_.with(axis, strides_[axis] * step), start * strides_[axis]);
  }

  /// The strides that repeat this array over `dims`, to which it must be able to broadcast.
  SAMPAN_NOINLINE Dims broadcast_strides(const Dims& dims) const {
    Dims strides = dims;
    const int added = dims.rank() - rank();
    for (int axis = 0; axis < dims.rank(); ++axis) {
      strides[axis] = axis < added || dims_[axis - added] == 1 ? 0 : strides_[axis - added];
    }
    return strides;
  }
  Array broadcast(const Dims& dims) const { return view(dims, broadcast_strides(dims)); }

  /// A copy of a contiguous array, in any memory.
  SAMPAN_NOINLINE Array copied_to(Memory& target) const {
    Array result(target, dtype_, dims_);
    result.overwrite(*this);
    return result;
  }

  /// Writes `source` over this array. Both are contiguous, with one size and type, in any two memories.
  SAMPAN_NOINLINE void overwrite(const Array& source) const {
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

  /// Notes a write in place. If a step is being captured, each replay notes it again.
  SAMPAN_NOINLINE void mark_changed() const {
    storage_->mark_changed();
    if (auto* const replayables = thread_context().replayables) {
      replayables->push_back(std::make_shared<ReplayedWrite>(storage_));
    }
  }

 private:
  struct ReplayedWrite final : Replayable {
    explicit ReplayedWrite(const std::shared_ptr<Storage>& written) : storage(written) {}
    void replay() const override {
      if (const std::shared_ptr<Storage> alive = storage.lock()) alive->mark_changed();
    }

    std::weak_ptr<Storage> storage;
  };

  std::shared_ptr<Storage> storage_;
  Index offset_ = 0;
  Dims dims_;
  Dims strides_;
  DType dtype_ = DType::f32;
};

/// Pooled, uninitialised working memory for one kernel.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index count, Memory& memory = Cpu::memory())
      : storage_(memory, static_cast<std::size_t>(count) * sizeof(T)) {}

  T* data() const { return static_cast<T*>(storage_.data()); }
  T& operator[](Index position) const { return data()[position]; }

 private:
  Storage storage_;
};

}  // namespace sampan::detail
