#include <sampan/nn/cross_entropy.hpp>
#include <sampan/nn/pool.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/join.hpp>
#include <sampan/ops/matmul.hpp>

using namespace sampan;

void use([[maybe_unused]] const Tensor<Shape<dyn, 128>>& x,
         [[maybe_unused]] const Tensor<Shape<dyn, 28, 28, 1>>& images) {
#if CASE == 0
  nn::Linear<128, 10>{}(x);
  nn::Sequential<nn::Conv2d<1, 8, 3>, nn::MaxPool2d<2>, nn::Flatten, nn::Linear<1352, 10>>{}(images);
#elif CASE == 1
  // error: LinearInputFeatures.*Needs<256>.*Got<128>
  nn::Linear<256, 10>{}(x);
#elif CASE == 2
  // error: Needs<1568>.*Got<1352>
  nn::Sequential<nn::Conv2d<1, 8, 3>, nn::MaxPool2d<2>, nn::Flatten, nn::Linear<1568, 10>>{}(images);
#elif CASE == 3
  // error: Conv2dInputChannels.*Needs<3>.*Got<1>
  nn::Conv2d<3, 8, 3>{}(images);
#elif CASE == 4
  // error: Broadcast.*Shape<[a-z:]*dyn, 128>.*Shape<64>
  static_cast<void>(x + Tensor<Shape<64>>::zeros());
#elif CASE == 5
  // error: MatmulInnerExtent.*Needs<100>.*Got<128>
  matmul(x, Tensor<Shape<100, 5>>::zeros());
#elif CASE == 6
  // error: LossTarget.*Shape<4, 1>.*Shape<4>
  mse_loss(Tensor<Shape<4, 1>>::zeros(), Tensor<Shape<4>>::zeros());
#elif CASE == 7
  // error: Concat.*Shape<[a-z:]*dyn, 128>.*Shape<2, 5>
  concat<0>(x, Tensor<Shape<2, 5>>::zeros());
#elif CASE == 8
  // error: ReshapeElementCount.*Needs<5>.*Got<6>
  reshape<Shape<5>>(Tensor<Shape<2, 3>>::zeros());
#elif CASE == 9
  // error: no such axis
  sum<2>(x);
#elif CASE == 10
  // error: use .assign
  transpose(x) = transpose(x);
#endif
}
