#pragma once

// Compares an expression with PyTorch's stored results and with finite differences. Only the expression itself is
// compiled for each element type: the rest works on the engine's untyped values.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/reshape.hpp>
#include <sampan/tensor/gradient_check.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/device.hpp"
#include "support/stored_cases.hpp"

namespace sampan::test {

template <class T = float>
using Vector = Tensor<Shape<dyn>, T, Device>;
template <class T = float>
using Matrix = Tensor<Shape<dyn, dyn>, T, Device>;
template <class T = float>
using Cube = Tensor<Shape<dyn, dyn, dyn>, T, Device>;
template <class T = float>
using Images = Tensor<Shape<dyn, dyn, dyn, dyn>, T, Device>;

/// One evaluation of a case.
struct Evaluation {
  const StoredCase* stored;
  std::vector<detail::Value> operands;
  std::vector<detail::Value> extras;
};

/// What an expression sees as `in`: the case's operands by their position, and its options by their name.
template <Floating T>
class CaseInputs {
 public:
  using Weight = Compute<T>;

  explicit CaseInputs(Evaluation& evaluation) : evaluation_(&evaluation) {}

  auto scalar(std::size_t i) const { return get<Tensor<Shape<>, T, Device>>(i); }
  auto vector(std::size_t i) const { return get<Vector<T>>(i); }
  auto matrix(std::size_t i) const { return get<Matrix<T>>(i); }
  auto cube(std::size_t i) const { return get<Cube<T>>(i); }
  auto images(std::size_t i) const { return get<Images<T>>(i); }
  /// Holds nothing if the case has no such operand.
  auto weight_vector(std::size_t i) const { return has(i) ? get<Vector<Weight>>(i) : Vector<Weight>{}; }
  auto weight_matrix(std::size_t i) const { return get<Matrix<Weight>>(i); }
  auto weight_cube(std::size_t i) const { return get<Cube<Weight>>(i); }
  auto filters(std::size_t i) const { return get<Images<Weight>>(i); }
  auto integer_vector(std::size_t i) const { return get<Vector<std::int64_t>>(i); }
  auto integer_matrix(std::size_t i) const { return get<Matrix<std::int64_t>>(i); }

  bool has(std::size_t i) const { return i < evaluation_->operands.size(); }
  SAMPAN_NOINLINE double real(const char* name) const { return evaluation_->stored->options.at(name); }
  Index whole(const char* name) const { return static_cast<Index>(real(name)); }

  /// Has a further result compared.
  void also(const detail::TensorBase& extra) const { evaluation_->extras.push_back(detail::value_of(extra)); }

 private:
  template <AnyTensor X>
  SAMPAN_NOINLINE X get(std::size_t i) const {
    const detail::Value& value = evaluation_->operands.at(i);
    if (value.array.rank() != X::rank || value.array.dtype() != dtype_of<typename X::ElementType>) {
      detail::fail<ValueError>("the stored operand ", i, " has another rank or role");
    }
    return detail::tensor_like<X>(value);
  }

  Evaluation* evaluation_;
};

/// Makes a layer compute with a case's operand, and send its gradient there.
template <class Owned, class X>
void lend_to(Owned& owned, const X& operand) {
  detail::StateAccess::value(owned) = operand.defined() ? detail::value_of(contiguous(operand)) : detail::Value{};
}

/// An expression, compiled for one element type.
struct Expression {
  DType dtype;
  detail::Value (*evaluate)(Evaluation&);
};

/// Throws unless the static type of a result is true to what it holds.
SAMPAN_NOINLINE inline detail::Value checked_result(const detail::TensorBase& result, const Dims& shape, DType dtype) {
  const detail::Value& value = detail::value_of(result);
  detail::check_dims("the result's static shape", shape, value.dims());
  if (value.array.dtype() != dtype) detail::fail<ValueError>("the result does not hold ", name_of(dtype));
  return value;
}

template <Floating T, class Function>
Expression expression_for() {
  return {dtype_of<T>, [](Evaluation& evaluation) {
            const auto result = Function{}(CaseInputs<T>(evaluation));
            using X = decltype(result);
            return checked_result(result, X::ShapeType::dims(), dtype_of<typename X::ElementType>);
          }};
}

/// Calls `body` with a value of that element type.
template <class Body>
auto with_element_type(DType dtype, const Body& body) {
  if (dtype == DType::f64) return body(double{});
  if (dtype == DType::f32) return body(float{});
  if (dtype == DType::bf16) return body(bfloat16{});
  if (dtype == DType::f16) return body(float16{});
  if (dtype == DType::boolean) return body(bool{});
  if (dtype == DType::u8) return body(std::uint8_t{});
  if (dtype == DType::i32) return body(std::int32_t{});
  if (dtype != DType::i64) detail::fail<ValueError>("the checks do not read ", name_of(dtype));
  return body(std::int64_t{});
}

enum class Layout : std::uint8_t { contiguous, transposed, padded_rows, every_other };

inline Dims strides_for(const Dims& dims, Layout layout) {
  Dims strides = dims;
  Index stride = layout == Layout::every_other ? 2 : 1;
  for (int i = 0; i < dims.rank(); ++i) {
    const int axis = layout == Layout::transposed ? i : dims.rank() - 1 - i;
    strides[axis] = stride;
    stride *= dims[axis] + (layout == Layout::padded_rows ? 1 : 0);
  }
  return strides;
}

/// The gaps hold NaN, so that reading one shows.
inline detail::Array array_of(const Numbers& numbers, DType dtype, Layout layout = Layout::contiguous) {
  const Dims strides = strides_for(numbers.dims, layout);
  const Index start = layout == Layout::contiguous ? 0 : 1;
  Index length = start + 1;
  for (int axis = 0; axis < strides.rank(); ++axis) length += numbers.dims[axis] * strides[axis];
  const detail::Array block(Cpu::memory(), dtype, {length});
  const detail::Array view = block.view(numbers.dims, strides, start);
  with_element_type(dtype, [&]<class T>(T /*type*/) {
    std::fill_n(block.data<T>(), length, detail::convert<T>(std::nan("")));
    Index position = 0;
    for (const double value : numbers.values) {
      view.data<T>()[detail::offset_of(view, position++)] = detail::convert<T>(value);
    }
  });
  return block.copied_to(Device{}.memory()).view(numbers.dims, strides, start);
}

/// In row-major order. It reads the device once: a read for each element would take minutes on the model of CUDA.
inline std::vector<double> elements_of(const detail::Array& array) {
  std::vector<double> elements(static_cast<std::size_t>(array.size()));
  if (elements.empty()) return elements;
  with_element_type(array.dtype(), [&]<class T>(T /*type*/) {
    const Index span = detail::offset_of(array, array.size() - 1) + 1;
    const detail::Scratch<T> host(span);
    array.memory().download(host.data(), array.data<T>(), static_cast<std::size_t>(span) * sizeof(T));
    Index position = 0;
    for (double& element : elements) element = detail::convert<double>(host[detail::offset_of(array, position++)]);
  });
  return elements;
}

/// Relative above one and absolute below. Sums of 16-bit values can cancel, so there it is relative to the largest.
inline double allowed_error(DType dtype, const Numbers& expected, double wanted) {
  double scale = std::max(1.0, std::abs(wanted));
  if (dtype == DType::f64) return 1e-12 * scale;
  if (dtype == DType::f32) return 2e-5 * scale;
  for (const double value : expected.values) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  return (dtype == DType::bf16 ? 0x1p-5 : 0x1p-8) * scale;
}

/// Throws at the first element that differs by more than a computation in `dtype` explains.
inline void compare(const std::string& what, const detail::Array& actual, const Numbers& expected, DType dtype) {
  detail::check_dims(what.c_str(), expected.dims, actual.dims());
  const bool exact = actual.dtype() == DType::i64 || actual.dtype() == DType::boolean;
  const std::vector<double> elements = elements_of(actual);
  std::size_t position = 0;
  for (const double wanted : expected.values) {
    const double found = elements[position++];
    if (found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
    if (!exact && std::isfinite(wanted) && std::abs(found - wanted) <= allowed_error(dtype, expected, wanted)) continue;
    detail::fail<ValueError>(what, ": element ", position - 1, " is ", found, ", but PyTorch's is ", wanted);
  }
}

inline detail::Value leaf_of(const detail::Array& array) {
  return with_element_type(array.dtype(), [&]<class T>(T /*type*/) -> detail::Value {
    if constexpr (Floating<T>) {
      return {array, std::make_shared<detail::Leaf>(array, detail::accumulate_gradient<T, Device>)};
    } else {
      return {array};
    }
  });
}

inline constexpr unsigned every_operand = ~0U;

/// Bit i of `differentiated` asks for the gradient of operand i, if PyTorch has one.
inline Evaluation evaluation_of(const StoredCase& stored, DType dtype, Layout layout, unsigned differentiated) {
  Evaluation evaluation{&stored, {}, {}};
  for (const StoredOperand& operand : stored.operands) {
    const DType weight = dtype == DType::f64 ? dtype : DType::f32;
    const DType type = operand.role == "input" ? dtype : operand.role == "parameter" ? weight : DType::i64;
    const detail::Array array = array_of(operand.numbers, type, layout);
    const bool wanted = operand.gradient && ((differentiated >> evaluation.operands.size()) & 1U) != 0;
    evaluation.operands.push_back(wanted ? leaf_of(array) : detail::Value{array});
  }
  return evaluation;
}

inline void compare_with_pytorch(const StoredCase& stored, Expression expression, Layout layout,
                                 unsigned differentiated) {
  Evaluation evaluation = evaluation_of(stored, expression.dtype, layout, differentiated);
  const detail::Value output = expression.evaluate(evaluation);
  compare("the output", output.array, stored.results.at(0), expression.dtype);
  if (evaluation.extras.size() + 1 != stored.results.size()) detail::fail<ValueError>("the extra results differ");
  for (std::size_t i = 1; i < stored.results.size(); ++i) {
    compare(detail::text("extra ", i), evaluation.extras[i - 1].array, stored.results[i], expression.dtype);
  }

  if (output.requires_grad())
    detail::backward_to_all(output, array_of(stored.upstream.value(), output.array.dtype()), {});
  for (std::size_t i = 0; i < stored.operands.size(); ++i) {
    const detail::Value& operand = evaluation.operands[i];
    compare(detail::text("afterwards, operand ", i), operand.array, stored.operands[i].numbers, DType::f64);
    detail::Leaf* const leaf = operand.leaf();
    if (leaf == nullptr) continue;
    const std::string what = detail::text("the gradient of operand ", i);
    leaf->settle_gradient(true);
    if (!leaf->gradient.defined() || leaf->gradient.dtype() != operand.array.dtype()) {
      detail::fail<ValueError>(what, " is missing, or of another element type");
    }
    compare(what, leaf->gradient, *stored.operands[i].gradient, expression.dtype);
  }
}

/// The operand and the output pass through check_gradients flat, so that it is compiled once.
inline void compare_with_differences(const StoredCase& stored, Expression expression, std::size_t operand) {
  const Numbers& numbers = stored.operands[operand].numbers;
  Vector<double> flat(numbers.values);
  const auto function = [&] {
    Evaluation evaluation = evaluation_of(stored, DType::f64, Layout::contiguous, 0);
    evaluation.operands[operand] = detail::reshape_value<double, Device>(detail::value_of(flat), numbers.dims);
    const detail::Value output = expression.evaluate(evaluation);
    return detail::tensor_like<Vector<double>>(detail::reshape_value<double, Device>(output, {output.array.size()}));
  };
  const GradientCheck check = check_gradients(function, flat);
  if (!check) detail::fail<ValueError>("as operand ", operand, ", ", check.message);
}

/// Empty if all agrees.
inline std::string disagreement(const StoredCase& stored, Expression expression) {
  std::string stage;
  try {
    for (const auto& [layout, name] : {std::pair{Layout::contiguous, "contiguous"},
                                       {Layout::transposed, "transposed"},
                                       {Layout::padded_rows, "with padded rows"},
                                       {Layout::every_other, "with a stride of two"}}) {
      stage = name;
      compare_with_pytorch(stored, expression, layout, every_operand);
    }
    // What an operation keeps for backward depends on which of its operands need gradients.
    for (std::size_t i = 0; i < stored.operands.size(); ++i) {
      if (!stored.operands[i].gradient) continue;
      stage = "with a single gradient";
      compare_with_pytorch(stored, expression, Layout::contiguous, 1U << i);
      stage = "against finite differences";
      if (stored.smooth && expression.dtype == DType::f64) compare_with_differences(stored, expression, i);
    }
    stage = "under NoGrad";
    const NoGrad no_grad;
    compare_with_pytorch(stored, expression, Layout::contiguous, 0);
  } catch (const std::exception& error) {
    return detail::text(stored.origin, ", in ", name_of(expression.dtype), ", ", stage, ": ", error.what());
  }
  return {};
}

SAMPAN_NOINLINE inline void check_cases(const char* name, std::initializer_list<Expression> expressions) {
  INFO(name);
  int cases = 0;
  for (const StoredCase& stored : stored_cases()) {
    if (stored.name != name) continue;
    ++cases;
    for (const Expression expression : expressions) {
      const std::string problem = disagreement(stored, expression);
      if (!problem.empty()) FAIL_CHECK(problem);
    }
  }
  CHECK(cases > 0);
}

template <Floating... T, class Function>
void check_operation(const char* name, Function /*function*/) {
  check_cases(name, {expression_for<T, Function>()...});
}

// Catch2's own assertions are slow to compile, so these share one of each.

SAMPAN_NOINLINE inline void check_holds(const char* source, const detail::Array& actual, const Numbers& expected) {
  INFO(source);
  CHECK(actual.dims().to_string() == expected.dims.to_string());
  CHECK(elements_of(actual) == expected.values);
}

template <std::derived_from<Error> Exception>
SAMPAN_NOINLINE void check_refused(const char* source, const char* message, void (*body)()) {
  INFO(source);
  try {
    body();
    FAIL_CHECK("nothing was thrown");
  } catch (const Exception& error) {
    CHECK_THAT(error.what(), ContainsSubstring(message));
  }
}

}  // namespace sampan::test

/// Checks an expression of `in`, a test::CaseInputs, on every stored case of that name, in double and in float.
#define CHECK_OPERATION(name, ...) \
  ::sampan::test::check_operation<double, float>(name, [](const auto& in) { return __VA_ARGS__; })

/// The same, and also in bfloat16 and float16.
#define CHECK_OPERATION_16(name, ...)                                                    \
  ::sampan::test::check_operation<double, float, ::sampan::bfloat16, ::sampan::float16>( \
      name, [](const auto& in) { return __VA_ARGS__; })

/// CHECK_HOLDS(tensor, {extents}, {elements}), exactly.
#define CHECK_HOLDS(tensor, ...) \
  ::sampan::test::check_holds(#tensor, ::sampan::detail::value_of(tensor).array, {__VA_ARGS__})

/// The expression, which can use no local variable, throws `Exception` with `message` as part of its own.
#define CHECK_REFUSED(Exception, message, ...) \
  ::sampan::test::check_refused<Exception>(#__VA_ARGS__, message, [] { static_cast<void>(__VA_ARGS__); })
