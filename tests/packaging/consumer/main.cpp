#include <iostream>
#include <sampan/sampan.hpp>

#include "plugin.hpp"
#include "train.hpp"

int main() {
  bool passed = true;
  const auto expect = [&](bool holds, const char* claim) {
    std::cout << (holds ? "ok: " : "FAILED: ") << claim << '\n';
    passed = passed && holds;
  };

  // Two counts each way, since one might be the default.
  for (const int count : {3, 1}) {
    sampan::set_num_threads(count);
    expect(plugin::num_threads() == count, "the shared library sees the program's thread count");
    plugin::set_num_threads(count + 1);
    expect(static_cast<int>(sampan::num_threads()) == count + 1, "the program sees the shared library's");
  }
  expect(train() < 1e-6F, "the program trains");
  expect(plugin::train() < 1e-6F, "the shared library trains");
  return passed ? 0 : 1;
}
