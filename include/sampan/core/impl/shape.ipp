// The bodies of core/shape.hpp.
#pragma once

#include <sampan/core/shape.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE std::string pattern_text(const Dims& pattern) {
  std::string out = "[";
  for (int axis = 0; axis < pattern.rank(); ++axis) {
    out += axis > 0 ? ", " : "";
    out += pattern[axis] == dyn ? "dyn" : text(pattern[axis]);
  }
  return out + "]";
}

SAMPAN_BODY void check_dims(const char* operation, const Dims& pattern, const Dims& dims) {
  if (!dims_agree(pattern, dims)) fail<ShapeError>(operation, ": needs ", pattern_text(pattern), ", but got ", dims);
}

SAMPAN_BODY Dims infer_dims(const char* operation, const Dims& pattern, Index size) {
  Dims dims = pattern;
  int unknown = -1;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if (dims[axis] != dyn) continue;
    if (unknown >= 0) fail<ShapeError>(operation, ": only one extent of ", pattern_text(pattern), " can be inferred");
    unknown = axis;
    dims[axis] = 1;
  }
  const Index known = checked_size(dims);
  if (unknown >= 0) dims[unknown] = known > 0 ? size / known : 0;
  if (dims.product() != size) fail<ShapeError>(operation, ": ", size, " elements do not make ", pattern_text(pattern));
  return dims;
}

}  // namespace sampan::detail
