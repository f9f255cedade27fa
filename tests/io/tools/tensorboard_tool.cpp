// Sampan's side of tensorboard_test.py.
// Usage: tensorboard_tool FOLDER
#include <cmath>
#include <cstdint>
#include <iostream>
#include <sampan/io/logs/tensorboard.hpp>

using namespace sampan;

namespace {

void print_refusal(const auto& call) try { call(); } catch (const Error& error) {
  std::cout << error.what() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw ValueError("usage: tensorboard_tool FOLDER");
  io::TensorBoardLog first(argv[1]);
  for (int step = 1; step <= 4; ++step) first.scalar("loss/train", 1.0 / step, step);

  io::TensorBoardLog log(argv[1]);
  log.forget_after(2);
  log.scalar("loss/train", -3, 3);
  log.histogram("weights", Tensor<Shape<2, 3>>{0.5, -32, NAN, 32, 0.5, INFINITY}, 3);
  log.histogram("weights", Tensor<Shape<2>, std::int32_t>{7, 7}, 4);
  log.histogram("weights", Tensor<Shape<0>>::zeros(), 5);
  log.image("picture", Tensor<Shape<2, 3, 1>>{0, 0.5, 1, 2, -1, NAN}, 5);
  log.image("picture", Tensor<Shape<2, 1, 3>, std::uint8_t>{1, 2, 3, 4, 5, 6}, 6);
  log.image("picture", Tensor<Shape<1, 1, 4>, std::uint8_t>{9, 8, 7, 6}, 7);

  print_refusal([&] { log.scalar("", 0, 0); });
  print_refusal([&] { log.scalar("\xff", 0, 0); });
  print_refusal([&] { log.image("picture", Tensor<Shape<1, 1, 2>>::zeros(), 0); });
  print_refusal([&] { return io::TensorBoardLog(log.path()); });
  log.scalar("損失 \"a\"\n", INFINITY, Index{1} << 40);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
