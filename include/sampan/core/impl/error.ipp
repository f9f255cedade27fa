// The bodies of core/error.hpp.
#pragma once

#include <sampan/core/error.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE std::string Piece::join(std::initializer_list<Piece> pieces) {
  std::string out;
  for (const Piece& piece : pieces) {
    if (piece.append_ != nullptr) {
      piece.append_(out, piece.data_);
    } else {
      out += std::string_view(static_cast<const char*>(piece.data_), piece.size_);
    }
  }
  return out;
}

}  // namespace sampan::detail
