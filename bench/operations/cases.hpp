// The operands of the sweep, and the list of its cases. peers/pytorch_operations.py has the twin of each.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <sampan/sampan.hpp>
#include <string>
#include <vector>

namespace bench {

using namespace sampan;

/// Evenly spread from `low` to `high`, by a hash that the peer computes too.
template <class S, Element T>
Tensor<S, T> hashed(const Dims& dims, std::uint32_t salt, double low, double high) {
  std::vector<float> values(static_cast<std::size_t>(dims.product()));
  for (std::uint32_t i = 0; i < values.size(); ++i) {
    std::uint32_t bits = (i + salt * 7919) * 2654435761U;
    bits = (bits ^ bits >> 15) * 2246822519U;
    values[i] = static_cast<float>(low + (high - low) * (bits >> 12) * 0x1p-20);
  }
  return cast<T>(Tensor<S>(values.data(), dims));
}

template <Floating T>
struct MatrixOperands {
  using Vector = Shape<dyn>;
  using Matrix = Shape<dyn, dyn>;

  Dims dims;
  Index rows = dims[0];
  Index columns = dims[1];
  Tensor<Matrix, T> x = hashed<Matrix, T>(dims, 1, -3, 3);
  Tensor<Matrix, T> y = hashed<Matrix, T>(dims, 2, -3, 3);
  Tensor<Matrix, T> positive = hashed<Matrix, T>(dims, 3, 0.5, 4);
  Tensor<Vector, T> row = hashed<Vector, T>({columns}, 4, -3, 3);
  Tensor<Matrix, T> column = hashed<Matrix, T>({rows, 1}, 5, -3, 3);
  Tensor<Vector> scale = hashed<Vector, float>({columns}, 6, 0.5, 2);
  Tensor<Matrix> weight = hashed<Matrix, float>({64, columns}, 7, -1, 1);
  Tensor<Matrix, T> factor = hashed<Matrix, T>({columns, 64}, 8, -1, 1);
  Tensor<Matrix> table = hashed<Matrix, float>(dims, 1, -3, 3);
  Tensor<Matrix, bool> mask = hashed<Matrix, float>(dims, 9, -1, 1) > 0;
  Tensor<Matrix, std::uint8_t> bytes = hashed<Matrix, std::uint8_t>(dims, 10, 0, 255);
  Tensor<Matrix, std::int64_t> places = hashed<Matrix, std::int64_t>(dims, 11, 0, static_cast<double>(columns));
  Tensor<Vector, std::int64_t> ids = hashed<Vector, std::int64_t>({rows}, 12, 0, static_cast<double>(rows));
  Tensor<Vector, std::int64_t> labels = hashed<Vector, std::int64_t>({rows}, 13, 0, static_cast<double>(columns));
  Tensor<Matrix, std::int64_t> bags = hashed<Matrix, std::int64_t>({rows / 4, 8}, 14, 0, static_cast<double>(rows));
};

/// Attention reads an image as [batch, heads, length, features].
template <Floating T>
struct ImageOperands {
  using Image = Shape<dyn, dyn, dyn, dyn>;

  Dims dims;
  Index channels = dims[3];
  Tensor<Image, T> x = hashed<Image, T>(dims, 1, -1, 1);
  Tensor<Image, T> y = hashed<Image, T>(dims, 2, -1, 1);
  Tensor<Image, T> query = hashed<Image, T>(dims.with(2, 1), 3, -1, 1);
  Tensor<Image> filters = hashed<Image, float>({channels, 3, 3, channels}, 4, -1, 1);
  Tensor<Image> depthwise = hashed<Image, float>({channels, 5, 5, 1}, 5, -1, 1);
  Tensor<Shape<dyn, dyn, dyn>> taps = hashed<Shape<dyn, dyn, dyn>, float>({channels, 3, channels}, 6, -1, 1);
  Tensor<Shape<dyn>> scale = hashed<Shape<dyn>, float>({channels}, 7, 0.5, 2);
};

/// One operation on its operands. If it `measures`, it returns the sum of the result's magnitudes.
using Call = std::function<double(bool measures)>;
/// By "NAME TYPE". Each makes the operands of a shape.
using Cases = std::map<std::string, std::function<Call(const Dims&)>>;

template <AnyTensor Y>
double magnitude(const Y& y) {
  double total = 0;
  for (const auto element : y.to_vector()) total += std::abs(static_cast<double>(element));
  return total;
}

/// Only the operands of the latest shape are kept.
template <class Operands>
const Operands& operands_of(const Dims& dims) {
  static std::unique_ptr<const Operands> latest;
  if (latest == nullptr || latest->dims != dims) latest = std::make_unique<const Operands>(Operands{dims});
  return *latest;
}

template <template <class> class Operands, class Operation>
void add_case(Cases& cases, const std::string& name, Operation operation) {
  const auto add = [&]<Floating T>(T /*type*/) {
    cases[name + " " + std::string(name_of(dtype_of<T>))] = [operation](const Dims& dims) -> Call {
      return [operation, &operands = operands_of<Operands<T>>(dims)](bool measures) {
        const auto result = operation(operands, T{});
        return measures ? magnitude(result) : 0;
      };
    };
  };
  add(float{});
  add(bfloat16{});
  add(float16{});
}

void add_elementwise_cases(Cases& cases);
void add_matrix_cases(Cases& cases);
void add_image_cases(Cases& cases);

}  // namespace bench

/// In the expression, `in` is the operands and `T` their element type.
#define BENCH_CASE(Operands, name, ...) \
  add_case<Operands>(cases, name, []<class T>([[maybe_unused]] const auto& in, T) { return __VA_ARGS__; })
