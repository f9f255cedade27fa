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
  void add_to(StateLoad& load) const;

  static StateOrigin of(StateReader& reader);

  bool is_elsewhere() const { return is_borrowed || saved_trainers != trainers; }

 private:
  static constexpr const char* saved_trainers_name = "sampan.origin.saved_trainers";
  static constexpr const char* trainers_name = "sampan.origin.trainers";
  static constexpr const char* borrowed_name = "sampan.origin.borrowed";
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/state_origin.ipp>
#endif
