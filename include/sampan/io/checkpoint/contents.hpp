// What a checkpoint holds, less its tensors' elements, and which of that belongs to one trainer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <sampan/io/checkpoint/format.hpp>
#include <sampan/io/files/printable.hpp>
#include <sampan/tensor/state_origin.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail::checkpoint {

struct Contents {
  std::string source;  ///< the file's name, for messages
  /// In the order in which they were saved.
  std::vector<std::string> names;
  /// Those, and `job_name` if a job has saved it.
  std::map<std::string, StateLoad> objects;
  /// By the tensors' names in the file.
  std::map<std::string, std::string> checksums;

  template <class... Pieces>
  [[noreturn]] void damaged(const Pieces&... pieces) const {
    fail<IoError>(source, ": the checkpoint is damaged: ", text(pieces...));
  }

  /// The object names that `list`, the value of `key`, joins with commas.
  std::vector<std::string> names_in(std::string_view key, std::string_view list) const {
    std::vector<std::string> found;
    while (!list.empty()) {
      found.emplace_back(list.substr(0, list.find(',')));
      if (!is_object_name(found.back())) damaged(in_quotes(key), " lists the name ", in_quotes(found.back()));
      list.remove_prefix(std::min(list.size(), found.back().size() + 1));
    }
    return found;
  }
};

/// Who loads.
struct Trainer {
  Index rank = 0;
  Index trainers = 1;
};

/// One trainer's objects. A process on its own, and a trainer that the file lacks, get those of the file's writer.
class Share {
 public:
  Share(const Contents& contents, const Trainer& trainer) : contents_(contents), names_(contents.names) {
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

  const std::vector<std::string>& names() const { return names_; }
  /// Null if there is no such object.
  const StateLoad* find(const std::string& object) const {
    const auto found = objects_.find(object);
    return found == objects_.end() ? nullptr : &found->second;
  }
  /// The file's name for the tensor "OBJECT/NAME".
  std::string place_of(const std::string& tensor) const {
    const auto found = places_.find(tensor);
    return found == places_.end() ? tensor : found->second;
  }
  /// That of the trainer whose objects these are. Empty if the file is not from a job.
  std::optional<std::int64_t> step() const { return step_; }

 private:
  template <class T>
  T require(const std::string& name) const {
    const auto found = job_->values.find(name);
    const T* const value = found == job_->values.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) contents_.damaged("its job lacks ", in_quotes(name));
    return *value;
  }

  template <class Map, class Use>
  static void for_each_under(const Map& map, const std::string& prefix, const Use& use) {
    for (auto entry = map.lower_bound(prefix); entry != map.end() && entry->first.starts_with(prefix); ++entry) {
      use(entry->first.substr(prefix.size()), entry->second);
    }
  }

  /// The writer is the trainer that has a step and no objects of its own.
  std::optional<std::int64_t> writers_step() const {
    for (const auto& [name, value] : job_->values) {
      const std::string prefix = name.substr(0, name.find('/') + 1);
      if (name == prefix + trainer_step && !job_->values.contains(prefix + trainer_objects)) {
        return require<std::int64_t>(name);
      }
    }
    return std::nullopt;
  }

  void take_own(const std::string& prefix) {
    step_ = require<std::int64_t>(prefix + trainer_step);
    if (!job_->values.contains(prefix + trainer_objects)) return;
    const auto list = [&](const char* key) { return contents_.names_in(key, require<std::string>(prefix + key)); };
    names_ = list(trainer_objects);
    std::erase_if(objects_, [&](const auto& object) { return std::ranges::count(names_, object.first) == 0; });
    for (const std::string& object : list(trainer_own_objects)) objects_[object] = own_object(prefix, object);
  }

  StateLoad own_object(const std::string& prefix, const std::string& object) {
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

  const Contents& contents_;
  const StateLoad* job_ = nullptr;
  std::vector<std::string> names_;
  std::map<std::string, StateLoad> objects_;
  std::map<std::string, std::string> places_;
  std::optional<std::int64_t> step_;
};

}  // namespace sampan::detail::checkpoint
