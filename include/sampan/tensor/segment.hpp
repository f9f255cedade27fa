// The engine of recompute. The first run of a function builds the usual graph, so backward sees every parameter and
// adds gradients in the usual order; only the arrays that the nodes keep are dropped. A second run makes them again.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <sampan/engine/grad_mode.hpp>
#include <sampan/engine/watcher.hpp>
#include <sampan/tensor/read_log.hpp>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::detail {

void check_unchanged(const char* operation, const ShortList<Kept>& arrays);

struct Segment;

/// A claim on arrays that a segment has dropped.
struct Stash {
  /// Runs the segment again unless they are at hand. Each call after the first costs another run.
  ShortList<Kept> take(const char* operation) const;

  std::shared_ptr<Segment> segment;
  std::size_t position = 0;
};

/// One call of recompute: what its first run did, and the means to repeat that.
struct Segment {
  struct Event {
    const char* operation;
    std::uint64_t digest;
  };
  struct Operand {
    std::weak_ptr<const Storage> storage;  ///< also keeps the address from being used again
    std::uint64_t version;
  };

  /// Calls the function, and returns a digest of its result. Set once the first run is over.
  std::function<std::uint64_t(std::span<const Value>)> function;
  std::uint64_t result = 0;
  int gpu_ordinal = thread_context().gpu_ordinal;
  bool was_observed = false;  ///< whether something read the values of the first run

  std::vector<std::shared_ptr<Node>> input_nodes;
  ShortList<Kept> inputs;
  Stash dropped_inputs;  ///< in place of `inputs`, inside another segment

  std::vector<Event> events;
  std::vector<RandomState> draws;
  std::unordered_map<const Storage*, Operand> operands;
  ReadLog reads;
  std::vector<ShortList<Kept>> stashes;  ///< each is empty unless a second run has filled it
};

/// Watches this thread's operations while it lives.
class SAMPAN_VISIBLE SegmentRun : public Watcher {
 public:
  SegmentRun();
  SegmentRun(const SegmentRun&) = delete;
  SegmentRun& operator=(const SegmentRun&) = delete;
  SAMPAN_DECL ~SegmentRun() override;

  /// `arrays` is not empty.
  virtual Stash stash(ShortList<Kept> arrays) = 0;

  SAMPAN_DECL std::shared_ptr<Node> adopt(std::shared_ptr<Node> node) final;

 protected:
  /// Null unless this run is inside another.
  SegmentRun* enclosing() const { return static_cast<SegmentRun*>(previous_); }

 private:
  Watcher* previous_;
  RandomSource* previous_source_;
};

/// An enclosing run is told everything too, since repeating it repeats this one.
class FirstRun final : public SegmentRun {
 public:
  explicit FirstRun(std::span<const Value> inputs);
  void finish(decltype(Segment::function) function, std::uint64_t result);

  bool replaying() const override { return enclosing() != nullptr && enclosing()->replaying(); }

  SAMPAN_DECL void read(const char* operation, const Array& array, const Leaf* leaf) override;

  SAMPAN_DECL void applied(const Record& record, std::span<const Value* const> inputs, const Array& result,
                           bool is_taped) override;

  SAMPAN_DECL void note(const char* operation, std::uint64_t choice) override;

  SAMPAN_DECL RandomState random_call() override;

  SAMPAN_DECL Stash stash(ShortList<Kept> /*arrays*/) override;

  static constexpr const char* random_operation = "dropout or another random operation";

 private:
  std::shared_ptr<Segment> segment_ = std::make_shared<Segment>();
};

class SecondRun final : public SegmentRun {
 public:
  /// Fills all the stashes, or throws and fills none.
  static void refill(Segment& segment);

  SAMPAN_DECL ~SecondRun() override;

  bool replaying() const override { return true; }

  SAMPAN_DECL void read(const char* operation, const Array& array, const Leaf* leaf) override;

  SAMPAN_DECL void applied(const Record& record, std::span<const Value* const> inputs, const Array& result,
                           bool is_taped) override;

  SAMPAN_DECL void note(const char* operation, std::uint64_t choice) override;

  SAMPAN_DECL RandomState random_call() override;

  SAMPAN_DECL Stash stash(ShortList<Kept> arrays) override;

 private:
  explicit SecondRun(const Segment& segment);
  [[noreturn]] static void report_difference(const char* place);

  const Segment& segment_;
  int previous_ordinal_;
  std::size_t events_ = 0;
  std::size_t draws_ = 0;
  ReadLog reads_;
  std::vector<ShortList<Kept>> stashes_;
};

// NOLINTNEXTLINE(misc-no-recursion)
inline ShortList<Kept> Stash::take(const char* operation) const {
  if (segment == nullptr || !segment->function) {
    fail<AutogradError>("recompute: backward reached ", operation,
                        " in a function that has not returned it; call backward on what recompute returns");
  }
  if (segment->stashes.at(position).empty()) SecondRun::refill(*segment);
  ShortList<Kept> arrays = std::exchange(segment->stashes.at(position), {});
  check_unchanged(operation, arrays);
  return arrays;
}

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/segment.ipp>
#endif
