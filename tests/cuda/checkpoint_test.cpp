#include <filesystem>
#include <sampan/cuda.hpp>
#include <sampan/io/checkpoint.hpp>
#include <sampan/sampan.hpp>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

/// Loads `from`, unless it is empty, then makes `steps` steps and saves.
template <class On>
void continue_on(const std::filesystem::path& from, int steps, const std::filesystem::path& to) {
  // Its weight has another layout in a file than in memory.
  nn::Conv2d<2, 4, Window{.size = 3, .padding = 1}, On> conv;
  optim::Optimizer opt{conv, optim::Momentum{.lr = 0.02}};
  if (!from.empty()) io::load_checkpoint(from, conv, opt);
  for (int step = 0; step < steps; ++step) opt.minimize(mean(conv(Tensor<Shape<1, 6, 6, 2>, float, On>::randn())));
  io::save_checkpoint(to, conv, opt);
}

}  // namespace

TEST_CASE("a checkpoint moves between the CPU and the GPU without changing a bit") {
  const ScratchFolder folder;
  continue_on<Cpu>({}, 2, folder / "cpu");
  continue_on<Cuda>(folder / "cpu", 0, folder / "copy");
  CHECK((read_file(folder / "copy") == read_file(folder / "cpu")));

  continue_on<Cuda>(folder / "cpu", 2, folder / "gpu");
  continue_on<Cpu>(folder / "gpu", 0, folder / "copy");
  CHECK((read_file(folder / "copy") == read_file(folder / "gpu")));

  continue_on<Cpu>(folder / "cpu", 2, folder / "stayed");
  const auto weight_in = [&](const char* name) {
    return io::SafetensorsReader(folder / name).read<Shape<4, 2, 3, 3>>("model/weight").to_vector();
  };
  CHECK_THAT(weight_in("gpu"), Catch::Matchers::Approx(weight_in("stayed")).margin(1e-5));
}

}  // namespace sampan::test
