// The bodies of io/checkpoint/contents.hpp.
#pragma once

#include <sampan/io/checkpoint/contents.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY std::vector<std::string> Contents::names_in(std::string_view key, std::string_view list) const {
  std::vector<std::string> found;
  while (!list.empty()) {
    found.emplace_back(list.substr(0, list.find(',')));
    if (!is_object_name(found.back())) damaged(in_quotes(key), " lists the name ", in_quotes(found.back()));
    list.remove_prefix(std::min(list.size(), found.back().size() + 1));
  }
  return found;
}

SAMPAN_BODY Share::Share(const Contents& contents, const Trainer& trainer)
    : contents_(contents), names_(contents.names) {
  for (const std::string& name : names_) objects_[name] = contents.objects.at(name);
  StateOrigin origin{.trainers = trainer.trainers, .is_borrowed = trainer.rank > 0};
  if (const auto job = contents.objects.find(job_name); job != contents.objects.end()) {
    job_ = &job->second;
    origin.saved_trainers = require<std::int64_t>(job_trainers);
    if (origin.saved_trainers < 1) contents.damaged("its job has ", origin.saved_trainers, " trainers");
    const std::string prefix = trainer_prefix(trainer.rank);
    origin.is_borrowed = trainer.trainers > 1 && !job_->values.contains(prefix + trainer_step);
    if (trainer.trainers > 1 && !origin.is_borrowed) take_own(prefix);
    if (!step_) step_ = writers_step();
  }
  if (!origin.is_elsewhere()) return;
  for (auto& [name, load] : objects_) origin.add_to(load);
}

SAMPAN_BODY const StateLoad* Share::find(const std::string& object) const {
  const auto found = objects_.find(object);
  return found == objects_.end() ? nullptr : &found->second;
}

SAMPAN_BODY std::string Share::place_of(const std::string& tensor) const {
  const auto found = places_.find(tensor);
  return found == places_.end() ? tensor : found->second;
}

SAMPAN_BODY std::optional<std::int64_t> Share::writers_step() const {
  for (const auto& [name, value] : job_->values) {
    const std::string prefix = name.substr(0, name.find('/') + 1);
    if (name == prefix + trainer_step && !job_->values.contains(prefix + trainer_objects)) {
      return require<std::int64_t>(name);
    }
  }
  return std::nullopt;
}

SAMPAN_BODY void Share::take_own(const std::string& prefix) {
  step_ = require<std::int64_t>(prefix + trainer_step);
  if (!job_->values.contains(prefix + trainer_objects)) return;
  const auto list = [&](const char* key) { return contents_.names_in(key, require<std::string>(prefix + key)); };
  names_ = list(trainer_objects);
  std::erase_if(objects_, [&](const auto& object) { return std::ranges::count(names_, object.first) == 0; });
  for (const std::string& object : list(trainer_own_objects)) objects_[object] = own_object(prefix, object);
}

SAMPAN_BODY StateLoad Share::own_object(const std::string& prefix, const std::string& object) {
  StateLoad load;
  const std::string own = text(prefix, object, "/");
  for_each_under(job_->values, own, [&](const std::string& name, const auto& value) { load.values[name] = value; });
  for_each_under(job_->arrays, own, [&](const std::string& name, const auto& stored) {
    load.arrays[name] = stored;
    places_[text(object, "/", name)] = text(job_name, "/", own, name);
  });
  const StateLoad* const writers = find(object);
  for_each_under(job_->values, text(prefix, same_mark, object, "/"), [&](const std::string& name, const auto&) {
    if (writers == nullptr || !writers->arrays.contains(name)) {
      contents_.damaged("a trainer's ", in_quotes(object), " refers to the missing tensor ", in_quotes(name));
    }
    load.arrays[name] = writers->arrays.at(name);
  });
  return load;
}

}  // namespace sampan::detail::checkpoint
