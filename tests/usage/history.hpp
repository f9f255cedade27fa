// A run's history: how it is set up, and what then happens to it. Any list of events is a valid history.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <sampan/core/config.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::test::history {

/// The model's tensors. The table has rows of two, and the offset is a buffer.
enum Part : std::uint8_t { weight, table, bias, offset };
inline constexpr std::array part_names{"weight", "table", "bias", "offset"};
inline constexpr std::array<std::size_t, 4> part_sizes{2, 8, 1, 1};

/// The terms of a step's prediction, beside the offset: x . weight, x . table[row], sum(table) / 8 and bias.
enum Term : std::uint8_t { weight_term = 1, row_term = 2, table_term = 4, bias_term = 8 };

/// Of a step, over all trainers.
inline constexpr Index step_samples = 6;

enum class List : std::uint8_t {
  adamw,     ///< GradientMerge, ClipByGlobalNorm, AdamW, Lookahead, Ema
  momentum,  ///< Momentum, Lookahead, ModelAverage, and a schedule
  scaled,    ///< LossScaler, GradientMerge, Sgd, Ema
};

struct Setup {
  List list = List::adamw;
  int merge_steps = 1;
  int lookahead_steps = 1;
  bool lazy = false;
  bool warmup = false;
  bool is_job = false;  ///< it can have several trainers, and saves through JobCheckpoints
  Index samples = 18;
  std::uint64_t seed = 0;  ///< of the samples and their order
};

enum class Kind : std::uint8_t {
  step,
  flush,
  set_lr,
  freeze,
  thaw,
  write,
  save_weights,
  load_weights,
  group,
  averaged,
  rewind,
  loop,  ///< over the rest of the epoch, without saying where to start
  save,
  load,   ///< the latest checkpoint, into the same objects
  start,  ///< new objects, which resume from the latest checkpoint
};

enum class Fault : std::uint8_t { none, loss, gradient };
enum class Change : std::uint8_t { lr_factor, no_decay, no_average, no_lookahead, no_clip };
/// What is tried inside an averaged scope.
enum class Inside : std::uint8_t { nothing, step, save, save_weights };

/// Each kind reads only some of the members.
struct Event {
  Kind kind = Kind::step;
  Part part = weight;
  double value = 1;
  int terms = weight_term;
  Fault fault = Fault::none;
  bool by_backward = false;  ///< backward and step, in place of minimize
  Change change = Change::lr_factor;
  Inside inside = Inside::nothing;
  Index trainers = 1;
  Index replicas = 1;
  bool other_rate = false;  ///< the program now makes its optimizer with the other of two rates

  bool operator==(const Event&) const = default;
};

struct History {
  Setup setup;
  Event first{.kind = Kind::start};
  std::vector<Event> events;
};

inline Event random_event(Seeded& seeded, Kind kind, Index most_trainers) {
  const auto one_in = [&](Index count) { return seeded.integer(1, count) == 1; };
  return {.kind = kind,
          .part = static_cast<Part>(seeded.integer(weight, kind == Kind::write ? offset : bias)),
          .value = static_cast<double>(seeded.integer(1, 8)) / 4,
          .terms = static_cast<int>(seeded.integer(1, 15)) & (one_in(2) ? 15 : 15 - table_term),
          .fault = one_in(10) ? static_cast<Fault>(seeded.integer(1, 2)) : Fault::none,
          .by_backward = one_in(4),
          .change = static_cast<Change>(seeded.integer(0, 4)),
          .inside = static_cast<Inside>(seeded.integer(0, 3)),
          .trainers = seeded.integer(1, most_trainers),
          .replicas = one_in(2) ? seeded.integer(2, 4) : 1,
          .other_rate = one_in(6)};
}

inline History random_history(std::uint64_t number) {
  Seeded seeded(number);
  History made{.setup = {.list = static_cast<List>(seeded.integer(0, 2)),
                         .merge_steps = static_cast<int>(seeded.integer(1, 3)),
                         .lookahead_steps = static_cast<int>(seeded.integer(1, 3)),
                         .lazy = seeded.integer(0, 1) == 1,
                         .warmup = seeded.integer(0, 1) == 1,
                         .is_job = seeded.integer(0, 11) == 0,  // their threads and folders cost ten times the rest
                         .samples = seeded.integer(7, 18),
                         .seed = number},
               .events = {}};
  const Index most_trainers = made.setup.is_job ? 3 : 1;
  made.first = random_event(seeded, Kind::start, most_trainers);
  // With a few kinds each, histories repeat them often enough for any two to meet.
  std::vector<Kind> kinds(6, Kind::step);
  if (most_trainers > 1) kinds.push_back(Kind::start);
  while (kinds.size() < 12) {
    const auto kind = static_cast<Kind>(seeded.integer(1, static_cast<Index>(Kind::start)));
    if (kind < Kind::save || seeded.integer(0, 1) == 0) kinds.push_back(kind);  // a checkpoint costs ten steps
  }
  for (Index left = seeded.integer(4, 28); left > 0; --left) {
    const Kind kind = kinds[static_cast<std::size_t>(seeded.integer(0, 11))];
    if (kind == Kind::start && seeded.integer(0, 3) > 0) made.events.push_back({.kind = Kind::save});
    made.events.push_back(random_event(seeded, kind, most_trainers));
  }
  made.events.push_back({.kind = Kind::averaged});
  return made;
}

inline std::ostream& operator<<(std::ostream& out, const Event& event) {
  const auto name = [](auto choice, std::vector<const char*> names) { return names[static_cast<std::size_t>(choice)]; };
  out << name(event.kind, {"step", "flush", "set_lr", "freeze", "thaw", "write", "save_weights", "load_weights",
                           "group", "averaged", "rewind", "loop", "save", "load", "start"});
  switch (event.kind) {
    case Kind::step:
      for (int bit = 0; bit < 4; ++bit) {
        if ((event.terms >> bit & 1) != 0) out << name(bit, {" weight", " table[row]", " sum(table)", " bias"});
      }
      return out << name(event.fault, {"", ", with a NaN loss", ", with a NaN gradient for the bias"})
                 << (event.by_backward ? ", by backward and step" : "");
    case Kind::set_lr:
      return out << " times " << event.value;
    case Kind::freeze:
    case Kind::thaw:
      return out << ' ' << part_names[event.part];
    case Kind::write:
      return out << ' ' << part_names[event.part] << " = " << event.value;
    case Kind::group:
      out << ' ' << part_names[event.part] << ": "
          << name(event.change, {"lr_factor ", "no decay", "no average", "no Lookahead", "no clipping"});
      return event.change == Change::lr_factor ? out << event.value : out;
    case Kind::averaged:
      return out << name(event.inside, {"", ", and step inside", ", and save inside", ", and save_weights inside"});
    case Kind::start:
      return out << ' ' << event.trainers << " trainer(s) of " << event.replicas << " replica(s)"
                 << (event.other_rate ? ", with the other rate" : "");
    default:
      return out;
  }
}

inline std::ostream& operator<<(std::ostream& out, const History& shown) {
  const Setup& setup = shown.setup;
  out << "list " << std::array{"adamw", "momentum", "scaled"}[static_cast<std::size_t>(setup.list)] << ", merge_steps "
      << setup.merge_steps << ", lookahead_steps " << setup.lookahead_steps << (setup.lazy ? ", lazy" : "")
      << (setup.warmup ? ", warmup" : "") << (setup.is_job ? ", in a job" : "") << ", " << setup.samples
      << " samples, seed " << setup.seed << "\n  " << shown.first;
  for (const Event& event : shown.events) out << "\n  " << event;
  return out;
}

}  // namespace sampan::test::history
