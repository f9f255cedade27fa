// The bodies of tensor/lengths.hpp.
#pragma once

#include <sampan/tensor/lengths.hpp>

namespace sampan {

SAMPAN_BODY Lengths Lengths::uniform(Index count, Index length) {
  if (count < 0) detail::fail<ValueError>("Lengths: there cannot be ", count, " sequences");
  return Lengths(std::vector<Index>(static_cast<std::size_t>(count), length));
}

SAMPAN_BODY Index Lengths::longest() const {
  Index most = 0;
  for (Index i = 0; i < size(); ++i) most = std::max(most, (*this)[i]);
  return most;
}

SAMPAN_BODY Index Lengths::operator[](Index sequence) const {
  if (sequence < 0 || sequence >= size()) detail::fail<ValueError>("Lengths: ", size(), " have no number ", sequence);
  return offsets()[sequence + 1] - offsets()[sequence];
}

SAMPAN_BODY std::vector<Index> Lengths::to_vector() const {
  std::vector<Index> lengths(static_cast<std::size_t>(size()));
  for (Index i = 0; i < size(); ++i) lengths[i] = (*this)[i];
  return lengths;
}

SAMPAN_BODY Lengths Lengths::slice(Index start, Index stop) const {
  if (start < 0 || stop < start || stop > size()) {
    detail::fail<ValueError>("slice: from ", start, " to ", stop, " does not lie within ", size(), " sequences");
  }
  std::vector<Index> lengths;
  for (Index i = start; i < stop; ++i) lengths.push_back((*this)[i]);
  return Lengths(lengths);
}

SAMPAN_BODY Lengths::Lengths() : Lengths(std::span<const Index>{}) {}

SAMPAN_BODY Lengths::Lengths(std::initializer_list<Index> lengths)
    : Lengths(std::span(lengths.begin(), lengths.size())) {}

}  // namespace sampan
