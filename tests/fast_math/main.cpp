// Built with -O2 -ffast-math, header-only. The library must give the values that it gives without the flag. Results
// are judged by their bits, since this file's own comparisons are subject to the flag.
#include <bit>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <sampan/sampan.hpp>
#include <vector>

namespace {

using namespace sampan;
using Vector = Tensor<Shape<dyn>>;

volatile std::uint32_t infinity_bits = 0x7f800000U;
const float infinite = std::bit_cast<float>(+infinity_bits);
const float missing = std::bit_cast<float>(infinity_bits | 0x400000U);
int failures = 0;

void check(bool holds, const char* what) {
  if (holds) return;
  ++failures;
  std::cerr << "wrong under " << name_of(instruction_set()) << ": " << what << '\n';
}

bool matches(float found, float expected) {
  const auto bits = std::bit_cast<std::uint32_t>(found);
  const auto wanted = std::bit_cast<std::uint32_t>(expected);
  if (wanted << 1 > infinity_bits << 1) return bits << 1 > infinity_bits << 1;
  if (wanted << 1 == infinity_bits << 1 || bits << 1 >= infinity_bits << 1) return bits == wanted;
  return std::abs(found - expected) <= 2e-6F * std::abs(expected) + 1e-30F;
}

void check(const AnyTensor auto& tensor, const std::vector<float>& expected, const char* what) {
  const auto found = tensor.to_vector();
  bool same = found.size() == expected.size();
  for (std::size_t i = 0; same && i < found.size(); ++i) same = matches(static_cast<float>(found[i]), expected[i]);
  check(same, what);
}

void check_refused(const auto& work, const char* what) {
  try {
    work();
    check(false, what);
  } catch (const Error&) {
    return;
  }
}

void check_formulas() {
  check(sigmoid(Vector{-89, 89, 0, -infinite, missing}), {0, 1, 0.5, 0, missing}, "sigmoid");
  check(gelu_tanh(Vector{-10.5, 10.5}), {0, 10.5}, "gelu_tanh");
  check(exp(Vector{1, 20, 100, -infinite}), {2.71828183F, 485165195.4F, infinite, 0}, "exp");
  check(log(Vector{10, 0, -1, infinite}), {2.30258509F, -infinite, missing, infinite}, "log");
  check(log1p(Vector{1e-10F, 1e-6F}), {1e-10F, 9.999995e-7F}, "log1p");
  check(sqrt(Vector{0, infinite, -1}), {0, infinite, missing}, "sqrt");
  check(Vector{1, 0, 1, 3e38F} / Vector{0, 0, infinite, 3e38F}, {infinite, missing, 0, 1}, "division");
  check(relu(Vector{missing, -infinite, infinite}), {missing, 0, infinite}, "relu");
  check(softmax(Vector{0, -infinite, 0}), {0.5, 0, 0.5}, "softmax");
}

void check_order() {
  for (const Index size : {3, 200}) {
    std::vector<float> values(static_cast<std::size_t>(size), 1);
    values[1] = missing;
    values[2] = 3;
    const Vector x(values);
    check(max(x), {missing}, "max");
    check(argmax(x), {1}, "argmax");
  }
  const Vector x{missing, 1};
  check(x != x, {1, 0}, "!=");  // NOLINT(misc-redundant-expression)
  check(x < 2, {0, 1}, "<");
  check(max(Tensor<Shape<dyn>, double>{1, missing, 3}), {missing}, "max of doubles");
  check(cast<std::int32_t>(x), {0, 1}, "a cast");
}

void check_long_sum() {
  const auto ids = Tensor<Shape<1, dyn>, std::int64_t>::zeros({1, 1 << 20});
  check(embedding_bag(ids, Tensor<Shape<1, 1>>::full(0.11F), SequencePooling::mean), {0.11F}, "a long sum");
}

void check_training() {
  for (const float bad : {missing, infinite}) {
    Parameter<Shape<dyn>> weight(Vector{1, 2});
    optim::Optimizer opt{weight, optim::Sgd{.lr = 1}};
    check_refused([&] { opt.minimize(sum(weight * Vector{1, bad})); }, "a step that is not finite");
    check(weight, {1, 2}, "the weights after that step");
    check_refused([&] { return leaky_relu(Vector{1}, bad); }, "an option that is not finite");
  }
}

}  // namespace

int main() try {
  for (const InstructionSet set : all_instruction_sets) {
    if (!is_supported(set)) continue;
    set_instruction_set(set);
    check_formulas();
    check_order();
    check_long_sum();
    check_training();
  }
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
