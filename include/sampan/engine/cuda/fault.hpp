// Bad data that a kernel finds. A kernel cannot throw, and waiting for it would stall the step, so it leaves a note in
// the GPU's memory. While one is there, optimizer updates do nothing; the next read by the host throws and clears it.
#pragma once

#include <cstdint>
#include <sampan/core/error.hpp>

namespace sampan::detail::nvidia {

struct Fault {
  int raised;
  const char* operation;  ///< in the host's memory, like `what`; kernels only copy the pointers
  const char* what;
  std::int64_t value;
  Index element;
  Index limit;
  void (*explain)(const Fault& fault);  ///< throws in place of `report`, for a note that is not about a range

  /// Notes that `found`, at `position` of the data, is outside [0, `bound`). The first note stays.
  SAMPAN_HD void raise(const char* in, const char* kind, std::int64_t found, Index position, Index bound,
                       void (*explained_by)(const Fault&) = nullptr) {
#if defined(__CUDA_ARCH__)
    if (atomicCAS(&raised, 0, 1) != 0) return;
#else
    if (__atomic_exchange_n(&raised, 1, __ATOMIC_RELAXED) != 0) return;
#endif
    operation = in;
    what = kind;
    value = found;
    element = position;
    limit = bound;
    explain = explained_by;
  }

  [[noreturn]] void report() const {
    if (explain != nullptr) explain(*this);
    fail<ValueError>(operation, ": found the ", what, " ", value, " at element ", element, ", but it must be in [0, ",
                     limit, "). The GPU reports this late; no optimizer update has been applied since");
  }
};

}  // namespace sampan::detail::nvidia
