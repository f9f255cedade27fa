// How operations report to a recomputed call that is under way. See segment.hpp.
#pragma once

#include <cstdint>
#include <memory>
#include <sampan/core/random.hpp>
#include <sampan/engine/graph.hpp>
#include <span>

namespace sampan::detail {

/// Abstract, so that a program that recomputes nothing compiles none of it.
struct SAMPAN_VISIBLE Watcher : RandomSource {
  /// Whether this is a second run, which must change nothing outside itself.
  virtual bool replaying() const = 0;
  /// An operation reads `array`, which is the value of `leaf` unless that is null.
  virtual void read(const char* operation, const Array& array, const Leaf* leaf) = 0;
  /// An operation has made `result`.
  virtual void applied(const Record& record, std::span<const Value* const> inputs, const Array& result,
                       bool is_taped) = 0;
  /// An operation does something that a second run must do alike, such as taking a mode.
  virtual void note(const char* operation, std::uint64_t choice) = 0;
  /// Takes away what a new node keeps, and returns the node that is to stand in the graph.
  virtual std::shared_ptr<Node> adopt(std::shared_ptr<Node> node) = 0;
};

}  // namespace sampan::detail
