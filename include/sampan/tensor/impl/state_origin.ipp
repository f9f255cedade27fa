// The bodies of tensor/state_origin.hpp.
#pragma once

#include <sampan/tensor/state_origin.hpp>

namespace sampan::detail {

SAMPAN_BODY void StateOrigin::add_to(StateLoad& load) const {
  const auto add = [&](const char* name, std::int64_t value) {
    load.values.insert_or_assign(std::string(name), SavedValue(value));
    load.claimed.insert(name);
  };
  add(saved_trainers_name, saved_trainers);
  add(trainers_name, trainers);
  add(borrowed_name, is_borrowed ? 1 : 0);
}

SAMPAN_BODY StateOrigin StateOrigin::of(StateReader& reader) {
  if (!reader.has(trainers_name)) return {};
  return {reader.integer(saved_trainers_name), reader.integer(trainers_name), reader.integer(borrowed_name) != 0};
}

}  // namespace sampan::detail
