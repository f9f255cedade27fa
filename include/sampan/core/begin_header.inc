// Each header that the manual names starts by including this file, and ends by including end_header.inc. In between,
// other libraries' macros are set aside, and the warnings that Sampan's own build does not ask for are off. A
// program's own code sees neither change.

// First, so that a compiler which cannot work is told so before it meets anything else.
#include <sampan/core/config.hpp>

// Only the outermost header does the work.
#pragma push_macro("SAMPAN_IN_HEADER")
#if !defined(SAMPAN_IN_HEADER)
#define SAMPAN_IN_HEADER

// The words that Qt defines.
#pragma push_macro("emit")
#undef emit
#pragma push_macro("foreach")
#undef foreach
#pragma push_macro("forever")
#undef forever
#pragma push_macro("signals")
#undef signals
#pragma push_macro("slots")
#undef slots

// The words that windows.h defines.
#pragma push_macro("cdecl")
#undef cdecl
#pragma push_macro("far")
#undef far
#pragma push_macro("hyper")
#undef hyper
#pragma push_macro("interface")
#undef interface
#pragma push_macro("max")
#undef max
#pragma push_macro("min")
#undef min
#pragma push_macro("near")
#undef near
#pragma push_macro("pascal")
#undef pascal
#pragma push_macro("small")
#undef small

// The words that X11 defines.
#pragma push_macro("Above")
#undef Above
#pragma push_macro("Always")
#undef Always
#pragma push_macro("Below")
#undef Below
#pragma push_macro("Bool")
#undef Bool
#pragma push_macro("Complex")
#undef Complex
#pragma push_macro("Convex")
#undef Convex
#pragma push_macro("Data")
#undef Data
#pragma push_macro("Expose")
#undef Expose
#pragma push_macro("False")
#undef False
#pragma push_macro("None")
#undef None
#pragma push_macro("Opposite")
#undef Opposite
#pragma push_macro("Status")
#undef Status
#pragma push_macro("Success")
#undef Success
#pragma push_macro("True")
#undef True
#pragma push_macro("Unsorted")
#undef Unsorted

#pragma GCC diagnostic push
// Sizes are signed on purpose, and kernels compare floats exactly.
#pragma GCC diagnostic ignored "-Wcast-align"
#pragma GCC diagnostic ignored "-Wcast-qual"
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wctad-maybe-unsupported"
#pragma GCC diagnostic ignored "-Wdouble-promotion"
#pragma GCC diagnostic ignored "-Wfloat-equal"
#pragma GCC diagnostic ignored "-Wnull-dereference"
#pragma GCC diagnostic ignored "-Wold-style-cast"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Wswitch-default"
#pragma GCC diagnostic ignored "-Wswitch-enum"
#pragma GCC diagnostic ignored "-Wzero-as-null-pointer-constant"
#if defined(__clang__)
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wcomma"
#pragma GCC diagnostic ignored "-Wdisabled-macro-expansion"
#pragma GCC diagnostic ignored "-Wdocumentation-unknown-command"
#pragma GCC diagnostic ignored "-Wexit-time-destructors"
#pragma GCC diagnostic ignored "-Wglobal-constructors"
#pragma GCC diagnostic ignored "-Wpadded"
#pragma GCC diagnostic ignored "-Wundefined-func-template"
#pragma GCC diagnostic ignored "-Wundefined-reinterpret-cast"
#pragma GCC diagnostic ignored "-Wunsafe-buffer-usage"
#pragma GCC diagnostic ignored "-Wweak-vtables"
#else
#pragma GCC diagnostic ignored "-Warith-conversion"
#pragma GCC diagnostic ignored "-Wconditionally-supported"
#pragma GCC diagnostic ignored "-Wctor-dtor-privacy"
#pragma GCC diagnostic ignored "-Weffc++"
#pragma GCC diagnostic ignored "-Wnoexcept"
#pragma GCC diagnostic ignored "-Wuseless-cast"
#endif

#endif
