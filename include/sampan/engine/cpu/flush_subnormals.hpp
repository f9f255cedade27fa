// A scope in which this thread treats subnormal numbers as zero.
#pragma once

#include <cstdint>

namespace sampan::detail::cpu {

/// The compiler does not know that the mode matters, so keep the arithmetic in functions that are not inlined.
class FlushSubnormals {
 public:
  FlushSubnormals() : previous_(read()) { write(previous_ | flush_bits); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { write(previous_); }

 private:
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  using Mode = std::uint32_t;
  static constexpr Mode flush_bits = 0x8040;  // MXCSR: flush results, and treat inputs as zero
  static Mode read() {
    Mode mode = 0;
    asm volatile("stmxcsr %0" : "=m"(mode));
    return mode;
  }
  static void write(Mode mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__) && !defined(__CUDA_ARCH__)
  using Mode = std::uint64_t;
  static constexpr Mode flush_bits = Mode{1} << 24;  // FPCR.FZ
  static Mode read() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = std::uint32_t;
  static constexpr Mode flush_bits = 0;
  static Mode read() { return 0; }
  static void write(Mode /*mode*/) {}
#endif

  Mode previous_;
};

}  // namespace sampan::detail::cpu
