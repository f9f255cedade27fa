#include <sampan/nn/cross_entropy.hpp>
#include <sampan/nn/linear.hpp>

using namespace sampan;

void use([[maybe_unused]] const Tensor<Shape<4>>& floats, [[maybe_unused]] const Tensor<Shape<4>, double>& doubles,
         [[maybe_unused]] const Tensor<Shape<4>, std::int64_t>& integers) {
#if CASE == 0
  static_cast<void>(floats + cast<float>(doubles) * cast<float>(integers * 2));
  nn::Linear<4, 2>{}(cast<bfloat16>(floats));
#elif CASE == 1
  // error: element types differ
  static_cast<void>(floats + doubles);
#elif CASE == 2
  // error: float parameters take float, bfloat16 or float16
  nn::Linear<4, 2>{}(doubles);
#elif CASE == 3
  // error: real number needs a floating-point tensor
  static_cast<void>(integers * 0.5);
#elif CASE == 4
  // error: class labels need an integer element type
  cross_entropy(Tensor<Shape<4, 3>>::zeros(), floats);
#endif
}
