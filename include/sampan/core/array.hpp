// The engine's view of a tensor: memory, extents and strides, with no static type and no gradient.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <sampan/core/device.hpp>
#include <sampan/core/dims.hpp>
#include <sampan/core/element.hpp>
#include <utility>

namespace sampan::detail {

[[noreturn]] void refuse_remote_use();

/// A block of one device's memory.
class Storage {
 public:
  Storage(Memory& memory, std::size_t bytes);
  /// Someone else's memory.
  Storage(Memory& memory, void* borrowed)
      : memory_(&memory), data_(borrowed), exposed_until_(UINT64_MAX), owned_(false) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  Memory& memory() const { return *memory_; }
  void* data() const { return data_; }
  bool owned() const { return owned_; }
  bool is_remote() const { return is_remote_; }

  /// Counts writes in place, so that backward can tell that a value it saved has changed.
  std::uint64_t version() const { return version_; }
  void mark_changed() { ++version_; }

  /// Whether the program has a pointer to this host memory, and so can write without the version's counting it.
  bool is_exposed() const { return version_ < exposed_until_ && memory_->is_host(); }
  void expose() { exposed_until_ = UINT64_MAX; }
  void expose_until_next_change() { exposed_until_ = owned_ ? version_ + 1 : UINT64_MAX; }

 private:
  Memory* memory_;
  void* data_;
  std::size_t bytes_ = 0;
  std::uint64_t version_ = 0;
  std::uint64_t exposed_until_ = 0;  ///< a version
  bool owned_ = true;
  bool is_remote_ = false;
};

/// A strided window on a Storage. Copies share the memory. A default-constructed one stands for "absent".
class Array {
 public:
  // Arrays are made, copied and dropped all over the library, which compiles sooner with these out of line.
  SAMPAN_NOINLINE Array() {}  // NOLINT(modernize-use-equals-default): `Array{}` would first be zeroed, and slowly
  SAMPAN_NOINLINE Array(const Array&) = default;
  SAMPAN_NOINLINE Array(Array&&) noexcept = default;
  SAMPAN_NOINLINE Array& operator=(const Array&) = default;
  SAMPAN_NOINLINE Array& operator=(Array&&) noexcept = default;
  SAMPAN_NOINLINE ~Array() = default;

  /// Contiguous and uninitialised.
  Array(Memory& memory, DType dtype, const Dims& dims);

  static Array zeros(Memory& memory, DType dtype, const Dims& dims);
  static Array from_host(Memory& memory, DType dtype, const Dims& dims, const void* host);
  static Array borrowed(Memory& memory, DType dtype, const Dims& dims, void* data);

  /// Contiguous, from the start of `storage`.
  static Array on(std::shared_ptr<Storage> storage, DType dtype, const Dims& dims);

  bool defined() const { return storage_ != nullptr; }
  /// Makes it absent.
  void reset();
  const Dims& dims() const { return dims_; }
  const Dims& strides() const { return strides_; }
  int rank() const { return dims_.rank(); }
  Index size() const { return dims_.product(); }
  std::size_t bytes() const { return static_cast<std::size_t>(size()) * size_of(dtype_); }
  DType dtype() const { return dtype_; }
  bool is_contiguous() const { return is_contiguous_; }
  Storage& storage() const { return *storage_; }
  std::weak_ptr<const Storage> weak_storage() const { return storage_; }
  Memory& memory() const { return storage_->memory(); }
  bool shares_storage(const Array& other) const { return storage_ == other.storage_; }
  /// Whether writing here can be seen through no other array.
  bool is_exclusive() const { return storage_.use_count() == 1 && storage_->owned() && is_contiguous(); }

  /// The first element; null for an absent array.
  void* address() const;
  /// Of a remote array, only bytes can be asked for, to be passed to its memory.
  template <class T>
  T* data() const {
    if (!std::same_as<T, std::byte> && storage_ && storage_->is_remote()) refuse_remote_use();
    return static_cast<T*>(address());
  }

  /// Another window on the same memory, starting `shift` elements further on.
  Array view(const Dims& dims, const Dims& strides, Index shift = 0) const;
  /// Needs a contiguous array with as many elements.
  Array reshaped(const Dims& dims) const;
  Array permuted(const Dims& order) const { return view(dims_.permuted(order), strides_.permuted(order)); }
  Array swapped(int axis, int other) const;
  Array sliced(int axis, Index start, Index count, Index step = 1) const;

  /// The strides that repeat this array over `dims`, to which it must be able to broadcast.
  Dims broadcast_strides(const Dims& dims) const;
  Array broadcast(const Dims& dims) const { return view(dims, broadcast_strides(dims)); }

  /// A copy of a contiguous array, in any memory.
  Array copied_to(Memory& target) const;

  /// Writes `source` over this array. Both are contiguous, with one size and type, in any two memories.
  void overwrite(const Array& source) const;

  /// Notes a write in place. If a step is being captured, each replay notes it again.
  void mark_changed() const;

 private:
  struct ReplayedWrite final : Replayable {
    explicit ReplayedWrite(const std::shared_ptr<Storage>& written) : storage(written) {}
    SAMPAN_DECL void replay() const override;

    std::weak_ptr<Storage> storage;
  };

  /// Another window on the memory of `whole`.
  Array(const Array& whole, const Dims& dims, const Dims& strides);

  std::shared_ptr<Storage> storage_;
  Index offset_ = 0;
  Dims dims_;
  Dims strides_;
  DType dtype_ = DType::f32;
  bool is_contiguous_ = true;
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

/// The same on the host, but on the stack if `Most` elements are enough: a small kernel feels the pool's lock.
template <class T, Index Most>
class SmallScratch {
 public:
  explicit SmallScratch(Index count) : data_(count <= Most ? local_ : pooled_.emplace(count).data()) {}

  T* data() const { return data_; }

 private:
  alignas(64) T local_[Most];
  std::optional<Scratch<T>> pooled_;
  T* data_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/array.ipp>
#endif
