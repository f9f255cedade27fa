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
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::detail {

/// A step of FNV-1a, on words.
constexpr std::uint64_t digest_with(std::uint64_t digest, std::uint64_t word) {
  return (digest ^ word) * 0x100000001B3U + 1;
}

inline std::uint64_t digest_with(std::uint64_t digest, const Dims& dims) {
  for (const Index extent : dims) digest = digest_with(digest, static_cast<std::uint64_t>(extent));
  return digest;
}

/// Takes in some scattered elements. Those on a GPU are left out, since reading them would stall it.
SAMPAN_NOINLINE inline std::uint64_t digest_with_elements(std::uint64_t digest, const Array& array) {
  if (!array.defined() || !array.memory().is_host()) return digest;
  constexpr Index most = 64;
  const Index size = array.size();
  const auto width = static_cast<Index>(size_of(array.dtype()));
  for (Index sample = 0; sample < std::min(size, most); ++sample) {
    Index rest = size <= most ? sample : sample * 2654435761 % size;
    Index offset = 0;
    for (int axis = array.rank() - 1; axis >= 0; --axis) {
      offset += rest % array.dims()[axis] * array.strides()[axis];
      rest /= array.dims()[axis];
    }
    for (Index at = 0; at < width; ++at) digest = digest_with(digest, array.data<std::uint8_t>()[offset * width + at]);
  }
  return digest;
}

[[noreturn]] inline void report_changed_operand(const char* operation, const Dims& dims) {
  fail<AutogradError>("recompute: ", operation, " needs a tensor of ", dims,
                      " that has been changed or replaced since the forward pass, by an optimizer step or a write in "
                      "place; call backward before the change, or run the forward pass again");
}

inline void check_unchanged(const char* operation, const std::vector<Kept>& arrays) {
  for (const Kept& kept : arrays) {
    if (kept.array.defined() && kept.array.storage().version() != kept.version) {
      report_changed_operand(operation, kept.array.dims());
    }
  }
}

struct Segment;

/// A claim on arrays that a segment has dropped.
struct Stash {
  /// Runs the segment again unless they are at hand. Each call after the first costs another run.
  std::vector<Kept> take(const char* operation) const;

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

  std::vector<std::shared_ptr<Node>> input_nodes;
  std::vector<Kept> inputs;
  Stash dropped_inputs;  ///< in place of `inputs`, inside another segment

  std::vector<Event> events;
  std::vector<RandomState> draws;
  std::unordered_map<const Storage*, Operand> operands;
  std::vector<std::vector<Kept>> stashes;  ///< each is empty unless a second run has filled it
};

/// Stands in the graph for a node whose kept arrays have been dropped.
struct DeferredNode final : Node {
  DeferredNode(std::shared_ptr<Node> original, Stash claim)
      : Node(original->name, original->accumulate), rule(std::move(original)), stash(std::move(claim)) {
    inputs.swap(rule->inputs);
    dims = rule->dims;
    dtype = rule->dtype;
  }

  void backward(BackwardStep& step) override {
    kept = stash.take(name);
    rule->backward(step);
    kept.clear();  // under keep_graph too
  }
  void backward_graph(GraphStep& /*step*/) const override { refuse_graph("recompute"); }
  void drop_rule() override {
    rule.reset();
    stash = {};
  }

  std::shared_ptr<Node> rule;
  Stash stash;
};

/// Watches this thread's operations while it lives.
class SAMPAN_VISIBLE SegmentRun : public Watcher {
 public:
  SegmentRun()
      : previous_(std::exchange(thread_context().watcher, this)),
        previous_source_(std::exchange(thread_context().random_source, this)) {}
  SegmentRun(const SegmentRun&) = delete;
  SegmentRun& operator=(const SegmentRun&) = delete;
  ~SegmentRun() override {
    thread_context().watcher = previous_;
    thread_context().random_source = previous_source_;
  }

  /// `arrays` is not empty.
  virtual Stash stash(std::vector<Kept> arrays) = 0;

  std::shared_ptr<Node> adopt(std::shared_ptr<Node> node) final {
    std::uint64_t digest = digest_with(0, node->dims);
    for (const std::shared_ptr<Node>& input : node->inputs) {
      const bool is_leaf = input != nullptr && input->is_leaf;
      digest = digest_with(digest, is_leaf ? reinterpret_cast<std::uintptr_t>(input.get()) : input != nullptr);
    }
    for (const Kept& kept : node->kept) digest = digest_with(digest, kept.array.dims());
    note(node->name, digest);
    if (node->kept.empty()) return node;
    Stash claim = stash(std::exchange(node->kept, {}));
    return std::make_shared<DeferredNode>(std::move(node), std::move(claim));
  }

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
  SAMPAN_NOINLINE explicit FirstRun(std::span<const Value> inputs) {
    for (const Value& input : inputs) {
      // A stand-in, because a chain of segments that held each other's nodes would be destroyed by recursion.
      const bool is_result = input.node != nullptr && !input.node->is_leaf;
      segment_->input_nodes.push_back(is_result ? std::make_shared<Node>(input.node->name, nullptr) : input.node);
      segment_->inputs.push_back({input.array, input.array.defined() ? input.array.storage().version() : 0});
    }
    if (enclosing() != nullptr && !inputs.empty()) {
      enclosing()->note("recompute", inputs.size());
      segment_->dropped_inputs = enclosing()->stash(std::exchange(segment_->inputs, {}));
    }
  }

  void finish(decltype(Segment::function) function, std::uint64_t result) {
    segment_->function = std::move(function);
    segment_->result = result;
    std::erase_if(segment_->operands, [](const auto& entry) { return entry.second.storage.expired(); });
  }

  bool replaying() const override { return enclosing() != nullptr && enclosing()->replaying(); }

  void read(const char* operation, const Array& array, const Leaf* leaf) override {
    if (enclosing() != nullptr) enclosing()->read(operation, array, leaf);
    segment_->operands.try_emplace(&array.storage(), Segment::Operand{array.weak_storage(), array.storage().version()});
  }

  void note(const char* operation, std::uint64_t choice) override {
    if (enclosing() != nullptr) enclosing()->note(operation, choice);
    segment_->events.push_back({operation, choice});
  }

  // Each call is noted, not only the first, because other threads may draw from the stream in between.
  RandomState random_call() override {
    segment_->events.push_back({random_operation, 0});
    return segment_->draws.emplace_back(enclosing() != nullptr ? enclosing()->random_call() : claim_random_call());
  }

  Stash stash(std::vector<Kept> /*arrays*/) override {
    segment_->stashes.emplace_back();
    return {segment_, segment_->stashes.size() - 1};
  }

  static constexpr const char* random_operation = "dropout or another random operation";

 private:
  std::shared_ptr<Segment> segment_ = std::make_shared<Segment>();
};

class SecondRun final : public SegmentRun {
 public:
  /// Fills all the stashes, or throws and fills none.
  // NOLINTNEXTLINE(misc-no-recursion): as deep as segments are nested.
  SAMPAN_NOINLINE static void refill(Segment& segment) {
    check_unchanged("the function", segment.inputs);
    const std::vector<Kept> arrays = segment.inputs.size() == segment.input_nodes.size()
                                         ? segment.inputs
                                         : segment.dropped_inputs.take("the function");
    std::vector<Value> inputs;
    inputs.reserve(arrays.size());
    for (const Kept& kept : arrays) inputs.push_back({kept.array, segment.input_nodes[inputs.size()]});

    const GradMode recording(true);
    SecondRun run(segment);
    const std::uint64_t result = segment.function(inputs);
    if (run.events_ < segment.events.size()) report_difference(segment.events[run.events_].operation);
    if (result != segment.result) report_difference("its result");
    segment.stashes = std::move(run.stashes_);
  }

  ~SecondRun() override { thread_context().gpu_ordinal = previous_ordinal_; }

  bool replaying() const override { return true; }

  void read(const char* operation, const Array& array, const Leaf* leaf) override {
    // What this run has made itself is not listed, but every parameter must be.
    const auto found = segment_.operands.find(&array.storage());
    if (found == segment_.operands.end() ? leaf != nullptr : found->second.version != array.storage().version()) {
      report_changed_operand(operation, array.dims());
    }
  }

  void note(const char* operation, std::uint64_t choice) override {
    if (events_ == segment_.events.size()) report_difference(operation);
    const Segment::Event& expected = segment_.events[events_++];
    if (std::string_view(expected.operation) != operation || expected.digest != choice) {
      report_difference(expected.operation);
    }
  }

  RandomState random_call() override {
    note(FirstRun::random_operation, 0);
    return segment_.draws[draws_++];
  }

  Stash stash(std::vector<Kept> arrays) override {
    stashes_.push_back(std::move(arrays));
    return {};
  }

 private:
  explicit SecondRun(const Segment& segment)
      : segment_(segment), previous_ordinal_(std::exchange(thread_context().gpu_ordinal, segment.gpu_ordinal)) {}

  [[noreturn]] static void report_difference(const char* place) {
    fail<AutogradError>("recompute: the function did not repeat its forward pass, and differs at ", place,
                        "; until backward, keep the train or eval mode, the frozen parameters and everything else "
                        "that it reads as they were");
  }

  const Segment& segment_;
  int previous_ordinal_;
  std::size_t events_ = 0;
  std::size_t draws_ = 0;
  std::vector<std::vector<Kept>> stashes_;
};

// NOLINTNEXTLINE(misc-no-recursion)
inline std::vector<Kept> Stash::take(const char* operation) const {
  if (segment == nullptr || !segment->function) {
    fail<AutogradError>("recompute: backward reached ", operation,
                        " in a function that has not returned it; call backward on what recompute returns");
  }
  if (segment->stashes.at(position).empty()) SecondRun::refill(*segment);
  std::vector<Kept> arrays = std::exchange(segment->stashes.at(position), {});
  check_unchanged(operation, arrays);
  return arrays;
}

}  // namespace sampan::detail
