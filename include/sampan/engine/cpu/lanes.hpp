// A register of floats, with the interface that engine/lane.hpp describes.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <sampan/engine/cpu/isa_exact.hpp>
#include <sampan/engine/cpu/lane_math.hpp>
#include <sampan/engine/lane.hpp>

namespace sampan::detail::cpu {

// The type of a member that holds a register. The vector types are declared unaligned, but Clang forgets that
// when it binds a reference to one, as the primitives do, and may then move it with an instruction that faults.
#if defined(__clang__)
#define SAMPAN_REGISTER(...) alignas(sizeof(__VA_ARGS__)) __VA_ARGS__
#else
#define SAMPAN_REGISTER(...) __VA_ARGS__
#endif

/// The result of comparing two Lanes.
template <class Isa>
struct LaneMask {
  SAMPAN_REGISTER(typename Isa::Mask) bits;

  LaneMask() = default;
  // See Lanes' copy constructor.
  SAMPAN_INLINE LaneMask(const LaneMask& other) : bits(other.bits) {}  // NOLINT(modernize-use-equals-default)
  LaneMask& operator=(const LaneMask&) = default;

  SAMPAN_INLINE friend LaneMask operator&&(LaneMask a, const LaneMask& b) { return a.bits &= b.bits, a; }
  SAMPAN_INLINE friend LaneMask operator||(LaneMask a, const LaneMask& b) { return a.bits |= b.bits, a; }
  SAMPAN_INLINE friend LaneMask operator!(LaneMask a) { return a.bits = ~a.bits, a; }
  SAMPAN_INLINE friend bool any(const LaneMask& a) { return Isa::any(a.bits); }
};

template <class Native>
struct Lanes {
  using Isa = Exact<Native>;
  using Value = float;
  using Mask = LaneMask<Isa>;
  static constexpr int width = Isa::width;
  static constexpr int registers = Isa::registers;

  SAMPAN_REGISTER(typename Isa::Floats) values;

  Lanes() = default;
  // Not trivial on purpose: such a type is always passed through memory, so a formula that was not inlined, and was
  // therefore compiled for another instruction set, is slow but right.
  SAMPAN_INLINE Lanes(const Lanes& other) : values(other.values) {}  // NOLINT(modernize-use-equals-default)
  SAMPAN_INLINE Lanes& operator=(const Lanes& other) {               // NOLINT(*-equals-default,*-self-assignment)
    values = other.values;
    return *this;
  }
  template <Number N>
  SAMPAN_INLINE Lanes(N number) {
    Isa::broadcast(values, static_cast<float>(number));
  }

  SAMPAN_INLINE static Lanes load(const float* from) {
    Lanes out;
    out.values = *reinterpret_cast<const typename Isa::Floats*>(from);
    return out;
  }
  SAMPAN_INLINE static Lanes load(const float* from, Index count) {
    Lanes out;
    Isa::load_first(out.values, from, static_cast<int>(count));
    return out;
  }
  SAMPAN_INLINE void store(float* to) const { *reinterpret_cast<typename Isa::Floats*>(to) = values; }
  SAMPAN_INLINE void store(float* to, Index count) const { Isa::store_first(to, values, static_cast<int>(count)); }

  // The same four for 16-bit elements. The arrays between the steps stay in registers.
  template <SmallFloat T>
  SAMPAN_INLINE static Lanes load(const T* from) {
    Lanes out;
    Isa::widen(out.values, from);
    return out;
  }
  template <SmallFloat T>
  SAMPAN_INLINE static Lanes load(const T* from, Index count) {
    alignas(sizeof(T) * width) typename Isa::Halves bits;
    Isa::load_first(bits, reinterpret_cast<const std::uint16_t*>(from), static_cast<int>(count));
    T narrow[width];
    std::memcpy(static_cast<void*>(narrow), &bits, sizeof bits);
    return load(narrow);
  }
  template <SmallFloat T>
  SAMPAN_INLINE void store(T* to) const {
    Isa::narrow(to, values);
  }
  template <SmallFloat T>
  SAMPAN_INLINE void store(T* to, Index count) const {
    T narrow[width];
    store(narrow);
    alignas(sizeof(T) * width) typename Isa::Halves bits;
    std::memcpy(&bits, narrow, sizeof bits);
    Isa::store_first(reinterpret_cast<std::uint16_t*>(to), bits, static_cast<int>(count));
  }

  SAMPAN_INLINE float total() const {
    float quarters[4] = {values[0], values[1], values[2], values[3]};  // NOLINT(modernize-avoid-c-arrays)
    for (int first = 4; first < width; first += 4) {
      for (int lane = 0; lane < 4; ++lane) quarters[lane] += values[first + lane];
    }
    return (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
  }

#if SAMPAN_FAST_MATH
  SAMPAN_INLINE Lanes& operator+=(const Lanes& other) { return Isa::add(values, other.values), *this; }
  SAMPAN_INLINE Lanes& operator-=(const Lanes& other) { return Isa::subtract(values, other.values), *this; }
  SAMPAN_INLINE Lanes& operator*=(const Lanes& other) { return Isa::multiply(values, other.values), *this; }
  SAMPAN_INLINE Lanes& operator/=(const Lanes& other) { return Isa::divide(values, other.values), *this; }
#else
  SAMPAN_INLINE Lanes& operator+=(const Lanes& other) { return values += other.values, *this; }
  SAMPAN_INLINE Lanes& operator-=(const Lanes& other) { return values -= other.values, *this; }
  SAMPAN_INLINE Lanes& operator*=(const Lanes& other) { return values *= other.values, *this; }
  SAMPAN_INLINE Lanes& operator/=(const Lanes& other) { return values /= other.values, *this; }
#endif

  SAMPAN_INLINE friend Lanes operator+(Lanes a, const Lanes& b) { return a += b; }
  SAMPAN_INLINE friend Lanes operator-(Lanes a, const Lanes& b) { return a -= b; }
  SAMPAN_INLINE friend Lanes operator*(Lanes a, const Lanes& b) { return a *= b; }
  SAMPAN_INLINE friend Lanes operator/(Lanes a, const Lanes& b) { return a /= b; }
  SAMPAN_INLINE friend Lanes operator-(Lanes a) { return a.values = -a.values, a; }

  SAMPAN_INLINE friend Mask operator<(const Lanes& a, const Lanes& b) {
    Mask out;
    Isa::less(out.bits, a.values, b.values);
    return out;
  }
  SAMPAN_INLINE friend Mask operator<=(const Lanes& a, const Lanes& b) {
    Mask out;
    Isa::less_equal(out.bits, a.values, b.values);
    return out;
  }
  SAMPAN_INLINE friend Mask operator==(const Lanes& a, const Lanes& b) {
    Mask out;
    Isa::equal(out.bits, a.values, b.values);
    return out;
  }
  SAMPAN_INLINE friend Mask operator>(const Lanes& a, const Lanes& b) { return b < a; }
  SAMPAN_INLINE friend Mask operator>=(const Lanes& a, const Lanes& b) { return b <= a; }
  SAMPAN_INLINE friend Mask operator!=(const Lanes& a, const Lanes& b) { return !(a == b); }

  SAMPAN_INLINE friend Lanes where(const Mask& condition, const Lanes& a, const Lanes& b) {
    Lanes out;
    Isa::select(out.values, condition.bits, a.values, b.values);
    return out;
  }
  SAMPAN_INLINE friend Lanes fma(const Lanes& a, const Lanes& b, const Lanes& c) {
    Lanes out;
    Isa::fma(out.values, a.values, b.values, c.values);
    return out;
  }
  SAMPAN_INLINE friend Lanes min(Lanes a, const Lanes& b) { return Isa::min(a.values, a.values, b.values), a; }
  SAMPAN_INLINE friend Lanes max(Lanes a, const Lanes& b) { return Isa::max(a.values, a.values, b.values), a; }
  SAMPAN_INLINE friend Lanes sqrt(Lanes a) { return Isa::sqrt(a.values, a.values), a; }
  SAMPAN_INLINE friend Lanes abs(const Lanes& a) { return a.masked_bits(0x7fffffffU, 0); }

  SAMPAN_INLINE friend Lanes exp(const Lanes& a) { return lane_math::exponential(a); }
  SAMPAN_INLINE friend Lanes expm1(const Lanes& a) { return lane_math::exponential_minus_one(a); }
  SAMPAN_INLINE friend Lanes log(const Lanes& a) { return lane_math::logarithm(a); }
  SAMPAN_INLINE friend Lanes log1p(const Lanes& a) { return lane_math::logarithm_of_one_plus(a); }
  SAMPAN_INLINE friend Lanes tanh(const Lanes& a) { return lane_math::hyperbolic_tangent(a); }
  SAMPAN_INLINE friend Lanes floor(const Lanes& a) { return lane_math::rounded_down(a); }
  SAMPAN_INLINE friend Lanes erf(const Lanes& a) { return lane_math::error_function(a); }
  SAMPAN_INLINE friend Lanes sin(const Lanes& a) { return lane_math::sine<0>(a); }
  SAMPAN_INLINE friend Lanes cos(const Lanes& a) { return lane_math::sine<1>(a); }
  SAMPAN_INLINE friend Lanes pow(const Lanes& a, const Lanes& b) { return lane_math::power(a, b); }

  // Each float's bits as an unsigned integer, for lane_math.
  SAMPAN_INLINE Lanes masked_bits(std::uint32_t keep, std::uint32_t set) const {
    Lanes out;
    out.values = typename Isa::Floats((typename Isa::Words(values) & keep) | set);
    return out;
  }
  SAMPAN_INLINE Lanes bits_shifted_left(unsigned places) const {
    Lanes out;
    out.values = typename Isa::Floats(typename Isa::Words(values) << places);
    return out;
  }
  SAMPAN_INLINE Lanes bits_shifted_right(unsigned places) const {
    Lanes out;
    out.values = typename Isa::Floats(typename Isa::Words(values) >> places);
    return out;
  }
  /// For values whose own sign bit is clear.
  SAMPAN_INLINE Lanes with_sign_of(const Lanes& other) const {
    Lanes out;
    out.values = typename Isa::Floats(typename Isa::Words(values) | (typename Isa::Words(other.values) & 0x80000000U));
    return out;
  }
};

#undef SAMPAN_REGISTER

}  // namespace sampan::detail::cpu
