// The bodies of nn/init.hpp.
#pragma once

#include <sampan/nn/init.hpp>

namespace sampan::detail {

SAMPAN_BODY Index checked_layer_size(const char* layer, const char* role, Index declared, Index given) {
  if (given < 1) fail<ValueError>(layer, ": ", role, " must be positive, but got ", given);
  if (!extents_agree(declared, given))
    fail<ShapeError>(layer, ": ", role, " is ", declared, " in its type, but got ", given);
  return given;
}

}  // namespace sampan::detail
