// An order of samples that a flag chooses.
#pragma once

#include <sampan/data/samplers.hpp>

namespace examples {

struct Order {
  sampan::Index size;
  bool shuffles;

  sampan::data::Selection order(const sampan::data::Epoch& epoch) const {
    return shuffles ? sampan::data::Shuffle{size}.order(epoch) : sampan::data::InOrder{size}.order(epoch);
  }
};

}  // namespace examples
