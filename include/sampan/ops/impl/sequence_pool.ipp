// The bodies of ops/sequence_pool.hpp.
#pragma once

#include <sampan/ops/sequence_pool.hpp>

namespace sampan::detail {

SAMPAN_BODY SequencePooling stated_pooling(const char* operation, std::optional<SequencePooling> pooling) {
  if (!pooling) {
    fail<ValueError>(operation,
                     ": state the pooling as the last argument. It is SequencePooling::sum for a model that "
                     "was trained without one, and SequencePooling::mean for PyTorch's default");
  }
  return *pooling;
}

SAMPAN_BODY Array owners_of(Memory& memory, const Lengths& lengths) {
  std::vector<Index> owners;
  owners.reserve(static_cast<std::size_t>(lengths.total()));
  for (Index i = 0; i < lengths.size(); ++i) owners.insert(owners.end(), static_cast<std::size_t>(lengths[i]), i);
  return index_array(memory, owners);
}

}  // namespace sampan::detail
