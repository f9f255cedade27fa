// The bodies of io/checkpoint/objects.hpp.
#pragma once

#include <sampan/io/checkpoint/objects.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY void transfer_random(StateWriter& writer) {
  const RandomState state = random_state_to_save();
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

template <class Access>
std::vector<Object<Access>> with_checked_names(std::vector<Object<Access>> objects) {
  const auto skips_random = [](const Object<Access>& object) { return object.name == random_name && !object.transfer; };
  if (std::none_of(objects.begin(), objects.end(), skips_random)) {
    objects.push_back({random_name, [](Access& access) { transfer_random(access); }});
  }
  std::map<std::string, int> defaults;
  std::map<std::string, int> uses;
  for (Object<Access>& object : objects) {
    // A skipped object keeps its place, so that those after it keep their numbers.
    if (object.has_default_name || !object.transfer) {
      const int number = ++defaults[object.name];
      if (number > 1 && object.has_default_name) object.name += text(number);
    }
    if (!is_object_name(object.name)) {
      fail<ValueError>("checkpoint: an object's name needs letters, digits, '_' and '-', but is ",
                       in_quotes(object.name));
    }
    if (++uses[object.name] > 1) {
      fail<ValueError>("checkpoint: the name ", in_quotes(object.name), " is taken; give another with io::named");
    }
  }
  return objects;
}

SAMPAN_BODY std::vector<Object<StateWriter>> completed(std::initializer_list<Object<StateWriter>> objects) {
  return with_checked_names<StateWriter>(objects);
}

SAMPAN_BODY std::vector<Object<StateReader>> completed(std::initializer_list<Object<StateReader>> objects) {
  return with_checked_names<StateReader>(objects);
}

SAMPAN_BODY std::string frozen_name(const std::string& parameter) { return "frozen/" + parameter; }

}  // namespace sampan::detail::checkpoint
