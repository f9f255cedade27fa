// Read ahead of a source, this lets the compiler leave the kernels' helpers as functions. An unoptimised build then
// compiles each once, where it would otherwise copy it into every kernel, for every instruction set.
#pragma once

#include <sampan/core/config.hpp>

#undef SAMPAN_HD
#undef SAMPAN_INLINE
#undef SAMPAN_INLINE_LAMBDA
#undef SAMPAN_UNROLL

#define SAMPAN_HD inline
#define SAMPAN_INLINE inline
#define SAMPAN_INLINE_LAMBDA
#define SAMPAN_UNROLL
