// Bad data that a kernel finds. A kernel cannot throw, and waiting for it would stall the step, so it leaves a note in
// the GPU's memory. While one is there, optimizer updates do nothing; the next read by the host throws and clears it.
#pragma once

#include <cstdint>
#include <sampan/core/error.hpp>
#include <sampan/engine/problems/check_range.hpp>

namespace sampan::detail::nvidia {

struct Fault {
  int raised;
  const char* operation;  ///< in the host's memory, like `what`; kernels only copy the pointers
  const char* what;
  std::int64_t value;
  Index element;
  Index limit;
  void (*explain)(const Fault& fault);  ///< throws in place of `report`, for a note that is not about a range
  const char* advice;                   ///< of a KnownRange. With it, the next two stand for `value` and `limit`
  double real_value;
  double real_limit;

  /// Notes that `found`, at `position` of the data, is outside [0, `bound`). The first note stays.
  SAMPAN_HD void raise(const char* in, const char* kind, std::int64_t found, Index position, Index bound,
                       void (*explained_by)(const Fault&) = nullptr) {
    if (!claim(in, kind, position)) return;
    value = found;
    limit = bound;
    explain = explained_by;
  }

  SAMPAN_HD void raise(const KnownRange& range, double found, Index position) {
    if (!claim(range.operation, range.what, position)) return;
    advice = range.advice;
    real_value = found;
    real_limit = range.high;
  }

  [[noreturn]] void report() const {
    if (explain != nullptr) explain(*this);
    const char* const late = ". The GPU reports this late; no optimizer update has been applied since";
    if (advice != nullptr) KnownRange{operation, what, real_limit, 0, advice}.refuse(real_value, element, late);
    fail<ValueError>(operation, ": found the ", what, " ", value, " at element ", element, ", but it must be in [0, ",
                     limit, ")", late);
  }

 private:
  SAMPAN_HD bool claim(const char* in, const char* kind, Index position) {
#if defined(__CUDA_ARCH__)
    if (atomicCAS(&raised, 0, 1) != 0) return false;
#else
    if (__atomic_exchange_n(&raised, 1, __ATOMIC_RELAXED) != 0) return false;
#endif
    operation = in;
    what = kind;
    element = position;
    return true;
  }
};

}  // namespace sampan::detail::nvidia
