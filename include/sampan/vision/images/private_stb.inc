// stb_image's BMP decoder, as static functions in the namespace sampan_stb. A program can have its own stb_image, with
// its own settings, in any source: also in this one, before or after Sampan's headers.
#pragma once
#pragma GCC system_header

// What stb includes must not land in the namespace.
#include <limits.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The macros whose values depend on the settings.
#define SAMPAN_EACH_STB_MACRO(DO)                                                                                     \
  DO("STBI_INCLUDE_STB_IMAGE_H") DO("STB_IMAGE_IMPLEMENTATION") DO("STB_IMAGE_STATIC")              \
  DO("STBIDEF") DO("STBI_ASSERT") DO("STBI_EXTERN") DO("STBI_FAILURE_USERMSG") DO("STBI_FREE") DO("STBI_MALLOC")      \
  DO("STBI_MAX_DIMENSIONS") DO("STBI_NO_BMP") DO("STBI_NO_FAILURE_STRINGS") DO("STBI_NO_GIF") DO("STBI_NO_HDR")       \
  DO("STBI_NO_JPEG") DO("STBI_NO_LINEAR") DO("STBI_NO_PIC") DO("STBI_NO_PNG") DO("STBI_NO_PNM") DO("STBI_NO_PSD")     \
  DO("STBI_NO_SIMD") DO("STBI_NO_STDIO") DO("STBI_NO_TGA") DO("STBI_NO_THREAD_LOCALS") DO("STBI_NO_ZLIB")             \
  DO("STBI_ONLY_BMP") DO("STBI_REALLOC") DO("STBI_REALLOC_SIZED") DO("STBI_SIMD_ALIGN") DO("STBI_SSE2")               \
  DO("STBI_NEON") DO("STBI_THREAD_LOCAL") DO("stbi__err") DO("stbi__vertically_flip_on_load") DO("stbi_inline")
#define SAMPAN_STB_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define SAMPAN_STB_PUSH(name) SAMPAN_STB_PRAGMA(push_macro(name))
#define SAMPAN_STB_POP(name) SAMPAN_STB_PRAGMA(pop_macro(name))

SAMPAN_EACH_STB_MACRO(SAMPAN_STB_PUSH)
#undef STB_IMAGE_IMPLEMENTATION
#undef STBI_INCLUDE_STB_IMAGE_H
#undef STBIDEF
#undef STBI_ASSERT
#undef STBI_FAILURE_USERMSG
#undef STBI_FREE
#undef STBI_MALLOC
#undef STBI_MAX_DIMENSIONS
#undef STBI_NEON
#undef STBI_NO_BMP
#undef STBI_NO_FAILURE_STRINGS
#undef STBI_NO_THREAD_LOCALS
#undef STBI_REALLOC
#undef STBI_REALLOC_SIZED
#undef STBI_SSE2
#undef STBI_THREAD_LOCAL
#undef stbi__err
#undef stbi__vertically_flip_on_load
#define STB_IMAGE_STATIC
#define STBI_ASSERT(condition) static_cast<void>(0)
#define STBI_NO_HDR
#define STBI_NO_LINEAR
#define STBI_NO_SIMD
#define STBI_NO_STDIO
#define STBI_ONLY_BMP

#if __has_include(<stb/stb_image.h>)
#define SAMPAN_STB_HEADER <stb/stb_image.h>
#else
#define SAMPAN_STB_HEADER <stb_image.h>
#endif

namespace sampan_stb {
// The declarations are read as C, or they would be extern "C", and such names ignore namespaces.
#pragma push_macro("__cplusplus")
#undef __cplusplus
#include SAMPAN_STB_HEADER
#pragma pop_macro("__cplusplus")
#define STB_IMAGE_IMPLEMENTATION
#include SAMPAN_STB_HEADER
}  // namespace sampan_stb

SAMPAN_EACH_STB_MACRO(SAMPAN_STB_POP)
#undef SAMPAN_EACH_STB_MACRO
#undef SAMPAN_STB_HEADER
#undef SAMPAN_STB_PRAGMA
#undef SAMPAN_STB_PUSH
#undef SAMPAN_STB_POP
