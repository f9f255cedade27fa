// Usage: host PLUGIN
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <sampan/core/random.hpp>
#include <sampan/engine/grad_mode.hpp>

int main(int /*argc*/, char** argv) {
  void* const plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) return 2;
  reinterpret_cast<void (*)()>(dlsym(plugin, "start_threads"))();

  sampan::manual_seed(42);
  const sampan::NoGrad no_grad;
  if (reinterpret_cast<std::uint64_t (*)()>(dlsym(plugin, "seed"))() == 42) std::puts("has the seed");
  if (!reinterpret_cast<bool (*)()>(dlsym(plugin, "records_gradients"))()) std::puts("has NoGrad");
  if (sampan::num_threads() == 3) std::puts("has the pool");

  dlclose(plugin);
  if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) != nullptr) std::puts("its threads keep their code");
  sampan::set_num_threads(1);  // which wakes them
}
