// Tells an object that the state it is given was saved by another trainer, or in a job of another size.
#pragma once

#include <sampan/tensor/saved_state.hpp>

namespace sampan::detail {

struct StateOrigin {
  Index saved_trainers = 1;
  Index trainers = 1;
  /// The trainer whose state it is may be in this job too, so its seeds must not be taken.
  bool is_borrowed = false;

  /// As values that the object need not read.
  void add_to(StateLoad& load) const {
    const auto add = [&](const char* name, std::int64_t value) {
      load.values.insert_or_assign(name, value);
      load.claimed.insert(name);
    };
    add(saved_trainers_name, saved_trainers);
    add(trainers_name, trainers);
    add(borrowed_name, is_borrowed ? 1 : 0);
  }

  static StateOrigin of(StateReader& reader) {
    if (!reader.has(trainers_name)) return {};
    return {reader.integer(saved_trainers_name), reader.integer(trainers_name), reader.integer(borrowed_name) != 0};
  }

  bool is_elsewhere() const { return is_borrowed || saved_trainers != trainers; }

 private:
  static constexpr const char* saved_trainers_name = "sampan.origin.saved_trainers";
  static constexpr const char* trainers_name = "sampan.origin.trainers";
  static constexpr const char* borrowed_name = "sampan.origin.borrowed";
};

}  // namespace sampan::detail
