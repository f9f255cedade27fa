// Backward rules that are written with operations, so that their results can be differentiated again.
//
// A Term is a lane type (see lane.hpp) that stands for a whole recorded tensor, so a functor's `backward` runs on it
// unchanged. Its arithmetic goes through the virtual functions of a GraphStep, which only `grad` implements: a program
// that does not call `grad` compiles no kernel for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <sampan/core/dims.hpp>
#include <sampan/core/element.hpp>

namespace sampan::detail {

/// What all arithmetic on Terms comes down to.
enum class Primitive : std::uint8_t {
  add,
  subtract,
  where,
  // These have no gradient. A comparison gives one or zero.
  less,
  less_equal,
  equal,
  floor,
  // These have one.
  multiply,
  divide,
  pow,
  // So do these, which take one operand.
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  tanh,
  erf,
  sin,
  cos
};

/// A tensor that the running GraphStep holds. It is valid until the rule returns. Operands broadcast.
struct Term {
  Term() = default;
  template <Number N>
  SAMPAN_HD Term(N number) : Term(of_number(static_cast<double>(number))) {}

  SAMPAN_HD friend Term operator+(Term a, Term b) { return of(Primitive::add, a, b); }
  SAMPAN_HD friend Term operator-(Term a, Term b) { return of(Primitive::subtract, a, b); }
  SAMPAN_HD friend Term operator*(Term a, Term b) { return of(Primitive::multiply, a, b); }
  SAMPAN_HD friend Term operator/(Term a, Term b) { return of(Primitive::divide, a, b); }
  SAMPAN_HD friend Term operator-(Term a) { return 0 - a; }
  SAMPAN_HD Term& operator+=(Term other) { return *this = *this + other; }
  SAMPAN_HD Term& operator-=(Term other) { return *this = *this - other; }
  SAMPAN_HD Term& operator*=(Term other) { return *this = *this * other; }
  SAMPAN_HD Term& operator/=(Term other) { return *this = *this / other; }

  SAMPAN_HD friend Term operator<(Term a, Term b) { return of(Primitive::less, a, b); }
  SAMPAN_HD friend Term operator<=(Term a, Term b) { return of(Primitive::less_equal, a, b); }
  SAMPAN_HD friend Term operator>(Term a, Term b) { return b < a; }
  SAMPAN_HD friend Term operator>=(Term a, Term b) { return b <= a; }
  SAMPAN_HD friend Term operator==(Term a, Term b) { return of(Primitive::equal, a, b); }
  SAMPAN_HD friend Term operator!=(Term a, Term b) { return !(a == b); }
  SAMPAN_HD friend Term operator!(Term a) { return a == 0; }
  SAMPAN_HD friend Term operator&&(Term a, Term b) { return a * b; }
  SAMPAN_HD friend Term operator||(Term a, Term b) { return a + b > 0; }

  /// A formula that branches on a single value still compiles, and is refused only if `create_graph` reaches it.
  SAMPAN_HD explicit operator bool() const {
#if defined(__CUDA_ARCH__)
    return false;
#else
    fail<AutogradError>("grad: create_graph cannot go through a functor whose backward branches; choose with where()");
#endif
  }

  SAMPAN_HD friend Term where(Term condition, Term a, Term b) { return of(Primitive::where, a, b, condition); }
  SAMPAN_HD friend Term fma(Term a, Term b, Term c) { return a * b + c; }
  // At a kink these all take one side's slope, so a smooth formula that is made of them keeps its true derivative.
  SAMPAN_HD friend Term min(Term a, Term b) { return where(b < a, b, a); }
  SAMPAN_HD friend Term max(Term a, Term b) { return where(b > a, b, a); }
  SAMPAN_HD friend Term abs(Term a) { return max(a, -a); }
  SAMPAN_HD friend Term sqrt(Term a) { return of(Primitive::sqrt, a); }
  SAMPAN_HD friend Term floor(Term a) { return of(Primitive::floor, a); }
  SAMPAN_HD friend Term exp(Term a) { return of(Primitive::exp, a); }
  SAMPAN_HD friend Term expm1(Term a) { return of(Primitive::expm1, a); }
  SAMPAN_HD friend Term log(Term a) { return of(Primitive::log, a); }
  SAMPAN_HD friend Term log1p(Term a) { return of(Primitive::log1p, a); }
  SAMPAN_HD friend Term tanh(Term a) { return of(Primitive::tanh, a); }
  SAMPAN_HD friend Term erf(Term a) { return of(Primitive::erf, a); }
  SAMPAN_HD friend Term sin(Term a) { return of(Primitive::sin, a); }
  SAMPAN_HD friend Term cos(Term a) { return of(Primitive::cos, a); }
  SAMPAN_HD friend Term pow(Term a, Term b) { return of(Primitive::pow, a, b); }

  std::size_t position = 0;  ///< among the step's tensors, of which the first is zero, as `L{}` is

 private:
  // They run on the host only. They are marked for the GPU too because the functors that call them are.
  SAMPAN_HD static Term of_number(double number);
  SAMPAN_HD static Term of(Primitive primitive, Term a) { return of(primitive, a, Term()); }
  SAMPAN_HD static Term of(Primitive primitive, Term a, Term b) { return of(primitive, a, b, Term()); }
  SAMPAN_HD static Term of(Primitive primitive, Term a, Term b, Term condition);
};

/// What a record's `backward_graph` is given, and where it leaves its results. It is BackwardStep's twin.
class SAMPAN_VISIBLE GraphStep {
 public:
  /// The one whose rule is running on this thread.
  SAMPAN_NOINLINE SAMPAN_SHARED static GraphStep*& current() {
    static thread_local GraphStep* instance = nullptr;
    return instance;
  }

  /// The gradient of the result.
  virtual Term gradient() = 0;
  /// The array kept at `position`, which holds the elements of that input.
  virtual Term kept_input(std::size_t position, std::size_t input) = 0;
  /// The same for the result.
  virtual Term kept_result(std::size_t position) = 0;
  /// One that takes no gradient.
  virtual Term kept_constant(std::size_t position) = 0;

  virtual bool wants(std::size_t input) const = 0;
  /// Of an input that is wanted.
  virtual const Dims& dims(std::size_t input) const = 0;
  /// For an input that is wanted. The gradient is repeated, or summed, to that input's extents.
  virtual void give(std::size_t input, Term gradient) = 0;

  virtual const Dims& dims(Term term) const = 0;
  virtual Term constant(double number) = 0;
  virtual Term compute(Primitive primitive, Term a, Term b, Term condition) = 0;
  virtual Term reshaped(Term term, const Dims& to) = 0;
  virtual Term permuted(Term term, const Dims& order) = 0;
  /// Sums over the axes along which `to` would be repeated.
  virtual Term summed(Term term, const Dims& to) = 0;
  /// [..., depth] times [depth, columns].
  virtual Term product(Term a, Term b) = 0;

 protected:
  ~GraphStep() = default;
};

SAMPAN_HD Term Term::of_number([[maybe_unused]] double number) {
#if defined(__CUDA_ARCH__)
  return {};
#else
  return GraphStep::current()->constant(number);
#endif
}

SAMPAN_HD Term Term::of([[maybe_unused]] Primitive primitive, [[maybe_unused]] Term a, [[maybe_unused]] Term b,
                        [[maybe_unused]] Term condition) {
#if defined(__CUDA_ARCH__)
  return {};
#else
  return GraphStep::current()->compute(primitive, a, b, condition);
#endif
}

}  // namespace sampan::detail
