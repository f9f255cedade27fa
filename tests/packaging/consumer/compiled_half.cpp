// Graphs, files, settings and errors pass between a source that is header-only and this one, which is not.
#include <cmath>
#include <iostream>

#include "halves.hpp"

int main() {
  using namespace sampan;
  bool passed = true;
  const auto expect = [&](bool holds, const char* claim) {
    std::cout << (holds ? "ok: " : "FAILED: ") << claim << '\n';
    passed = passed && holds;
  };

  header_only::Line line;
  optim::Optimizer opt{line, optim::Sgd{.lr = 0.1}};
  const header_only::Rows x{{-1, -1}, {-1, 1}, {1, -1}, {1, 1}};
  for (int step = 0; step < 100; ++step) opt.minimize(header_only::loss_of(line, x));
  expect(std::abs(line.weight.at(0, 1) - 1) < 1e-4F, "one half differentiates the other's graph");

  header_only::save("line.safetensors", line);
  header_only::Line loaded;
  io::load_weights("line.safetensors", loaded);
  expect(loaded.weight.to_vector() == line.weight.to_vector(), "one half loads the other's file");

  set_num_threads(7);
  const NoGrad no_grad;
  expect(header_only::threads() == 7 && !header_only::records_gradients(), "the halves share their settings");

  bool caught = false;
  try {
    header_only::save("line.safetensors/inside", line);
  } catch (const IoError&) {
    caught = true;
  }
  expect(caught, "one half catches the other's error");
  return passed ? 0 : 1;
}
