// What a collective job needs of MPI or NCCL.
#pragma once

#include <sampan/ops/gather.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

/// factor (a - b), and exactly zero where they are equal, even if infinite.
template <class T>
struct ScaledDifference {
  T factor;
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(a == b, L(0), L(factor) * (a - b));
  }
};

/// For contiguous arrays of one element type, all in one memory.
struct CollectiveKernels {
  void (*scale)(const Array& to, double factor, const Array& from);
  void (*scale_difference)(const Array& to, double factor, const Array& a, const Array& b);
  void (*add_rows)(const Array& to, const Array& positions, const Array& rows);
};

template <std::floating_point T, AnyDevice Device>
CollectiveKernels collective_kernels() {
  return {[](const Array& to, double factor, const Array& from) {
            Mapper<T, T, T>::into(Device::owning(to.memory()), to, functor::Affine<T>{static_cast<T>(factor), 0}, from);
          },
          [](const Array& to, double factor, const Array& a, const Array& b) {
            Mapper<T, T, T, T>::into(Device::owning(to.memory()), to, ScaledDifference<T>{static_cast<T>(factor)}, a,
                                     b);
          },
          [](const Array& to, const Array& positions, const Array& rows) {
            const Picks picks = picks_along("job", to.dims(), 0, positions.size(), false);
            add_picked<T>(Device::owning(to.memory()), picks, to, positions, rows);
          }};
}

inline Array in_memory(Memory& memory, const Array& array) {
  return &array.memory() == &memory ? array : array.copied_to(memory);
}

/// All ranks start the same operations in the same order. Any call throws a JobError once a rank is lost.
class SAMPAN_VISIBLE Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  virtual Index rank() const = 0;
  virtual Index size() const = 0;

  // Messages between the hosts, one gather at a time. Nothing else is started while one is under way.

  virtual void start_gather(std::string bytes) = 0;
  virtual bool has_gathered() = 0;
  /// Waits, and gives each rank's bytes.
  virtual std::vector<std::string> gathered() = 0;

  // Contiguous arrays in `memory()`, which are changed in place and must be left alone until `wait` returns.

  virtual Memory& memory() const = 0;
  /// For float or double.
  virtual CollectiveKernels kernels(DType dtype) const = 0;
  /// All ranks get the same bits.
  virtual void start_sum(const Array& array) = 0;
  virtual void start_broadcast(const Array& array, Index root) = 0;
  /// Moves what has been started along, without waiting.
  virtual void progress() = 0;
  /// Whatever uses `memory()` from now on sees the results. On a GPU, the host itself does not wait for them.
  virtual void wait() = 0;

  /// All ranks call it.
  virtual void close() = 0;
  /// Makes the others' calls throw, unless it has closed.
  virtual void abandon() noexcept = 0;
};

}  // namespace sampan::detail
