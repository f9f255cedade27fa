// All else that the headers mark as prebuilt. The kernels come first, so that they are left to kernels.cpp.
#include <sampan/engine/cpu.hpp>

#undef SAMPAN_PREBUILT
#define SAMPAN_PREBUILT(...) template __VA_ARGS__
#include <sampan/sampan.hpp>
