// The CPU kernels that the headers mark as prebuilt.
#define SAMPAN_PREBUILT(...) template __VA_ARGS__
#include <sampan/engine/cpu.hpp>
