// The bodies of io/checkpoint/objects.hpp.
#pragma once

#include <sampan/io/checkpoint/objects.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY void transfer_random(StateWriter& writer) {
  const RandomState state = random_state();
  writer.integer("seed", static_cast<std::int64_t>(state.seed));
  writer.integer("step", static_cast<std::int64_t>(state.step));
  writer.integer("call", static_cast<std::int64_t>(state.call));
}

SAMPAN_BODY void transfer_random(StateReader& reader) {
  const auto word = [&](const char* name) { return static_cast<std::uint64_t>(reader.integer(name)); };
  RandomState state{word("seed"), word("step"), word("call")};
  if (StateOrigin::of(reader).is_borrowed) state.seed = random_state().seed;
  reader.on_commit([state] { set_random_state(state); });
}

}  // namespace sampan::detail::checkpoint
