// The bodies of dist/job_checkpoints/trainer_part.hpp.
#pragma once

#include <sampan/dist/job_checkpoints/trainer_part.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY Digest digest_of(const SavedState& state) {
  Digest digest;
  for (const auto& [name, value] : state.values) digest.emplace(name, encode(value));
  for (const auto& [name, saved] : state.arrays) {
    digest.emplace(name, text(name_of(saved.array.dtype()), " ", saved.file_dims(), " ",
                              saved.array.memory().is_remote() ? "remote" : checksum_of(saved)));
  }
  return digest;
}

inline std::string object_of(const std::string& name) { return name.substr(0, name.find('/')); }

inline bool has_entry(const Digest& digest, const std::string& name, const SavedValue& value) {
  const auto found = digest.find(name);
  return found != digest.end() && found->second == value;
}

SAMPAN_BODY SavedState trainer_part(const Snapshot& snapshot, const Digest& writers) {
  const Digest digest = digest_of(snapshot.state);
  const std::vector<std::string> names = Contents().names_in(objects_key, snapshot.names);
  std::set<std::string> own(names.begin(), names.end());
  for (const auto& [name, value] : writers) own.erase(object_of(name));
  for (const auto& [name, value] : digest) {
    if (!has_entry(writers, name, value)) own.insert(object_of(name));
  }
  for (const auto& [name, value] : writers) {
    if (!digest.contains(name) && std::ranges::count(names, object_of(name)) > 0) own.insert(object_of(name));
  }

  std::string own_list;
  for (const std::string& object : own) add_to_list(own_list, object);
  SavedState part{{{trainer_objects, snapshot.names}, {trainer_own_objects, own_list}}, {}};
  for (const auto& [name, value] : snapshot.state.values) {
    if (own.contains(object_of(name))) part.values.emplace(name, value);
  }
  for (const auto& [name, saved] : snapshot.state.arrays) {
    if (!own.contains(object_of(name))) continue;
    if (has_entry(writers, name, digest.at(name))) {
      part.values.emplace(same_mark + name, std::int64_t{1});
    } else if (saved.array.memory().is_remote()) {
      fail<ValueError>("'", name, "' is on the servers, but the trainer that writes does not save it");
    } else {
      part.arrays.emplace(name, saved);
    }
  }
  return part;
}

SAMPAN_BODY void add_trainer(SavedState& file, Index rank, std::int64_t step, const SavedState& part) {
  const std::string prefix = text(job_name, "/", trainer_prefix(rank));
  file.values.emplace(prefix + trainer_step, step);
  for (const auto& [name, value] : part.values) file.values.emplace(prefix + name, value);
  for (const auto& [name, saved] : part.arrays) file.arrays.emplace(prefix + name, saved);
}

}  // namespace sampan::detail::checkpoint
