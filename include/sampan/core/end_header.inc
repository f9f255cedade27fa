// Undoes begin_header.inc.

#pragma pop_macro("SAMPAN_IN_HEADER")
#if !defined(SAMPAN_IN_HEADER)

#pragma GCC diagnostic pop

#pragma pop_macro("emit")
#pragma pop_macro("foreach")
#pragma pop_macro("forever")
#pragma pop_macro("signals")
#pragma pop_macro("slots")

#pragma pop_macro("cdecl")
#pragma pop_macro("far")
#pragma pop_macro("hyper")
#pragma pop_macro("interface")
#pragma pop_macro("max")
#pragma pop_macro("min")
#pragma pop_macro("near")
#pragma pop_macro("pascal")
#pragma pop_macro("small")

#pragma pop_macro("Above")
#pragma pop_macro("Always")
#pragma pop_macro("Below")
#pragma pop_macro("Bool")
#pragma pop_macro("Complex")
#pragma pop_macro("Convex")
#pragma pop_macro("Data")
#pragma pop_macro("Expose")
#pragma pop_macro("False")
#pragma pop_macro("None")
#pragma pop_macro("Opposite")
#pragma pop_macro("Status")
#pragma pop_macro("Success")
#pragma pop_macro("True")
#pragma pop_macro("Unsorted")

#endif
