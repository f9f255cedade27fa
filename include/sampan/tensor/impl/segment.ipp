// The bodies of tensor/segment.hpp.
#pragma once

#include <optional>
#include <sampan/engine/observer.hpp>
#include <sampan/tensor/segment.hpp>

namespace sampan::detail {

[[noreturn]] inline void report_changed_operand(const char* operation, const Dims& dims) {
  fail<AutogradError>("recompute: ", operation, " needs a tensor of ", dims,
                      " that has been changed or replaced since the forward pass, by an optimizer step or a write in "
                      "place; call backward before the change, or run the forward pass again");
}

SAMPAN_BODY void check_unchanged(const char* operation, const ShortList<Kept>& arrays) {
  for (const Kept& kept : arrays) {
    if (kept.has_changed()) {
      report_changed_operand(operation, kept.array.dims());
    }
  }
}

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

/// Layers are not fused while their values are observed, so a second run must be observed exactly if the first was.
class ObservedAsBefore {
 public:
  explicit ObservedAsBefore(bool was_observed) {
    if (was_observed == values_are_observed()) return;
    if (was_observed) {
      stand_in_.emplace();
    } else {
      hidden_ = std::exchange(thread_context().observer, nullptr);
    }
  }
  ObservedAsBefore(const ObservedAsBefore&) = delete;
  ObservedAsBefore& operator=(const ObservedAsBefore&) = delete;
  ~ObservedAsBefore() {
    if (hidden_ != nullptr) thread_context().observer = hidden_;
  }

 private:
  struct StandIn final : Observer {
    bool reads_values() const override { return true; }
  };

  std::optional<StandIn> stand_in_;
  Observer* hidden_ = nullptr;
};

SAMPAN_BODY SegmentRun::SegmentRun()
    : previous_(std::exchange(thread_context().watcher, this)),
      previous_source_(std::exchange(thread_context().random_source, this)) {}

SAMPAN_BODY SegmentRun::~SegmentRun() {
  thread_context().watcher = previous_;
  thread_context().random_source = previous_source_;
}

SAMPAN_BODY std::shared_ptr<Node> SegmentRun::adopt(std::shared_ptr<Node> node) {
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

SAMPAN_BODY SAMPAN_NOINLINE FirstRun::FirstRun(std::span<const Value> inputs) {
  segment_->was_observed = values_are_observed();
  for (const Value& input : inputs) {
    // A stand-in, because a chain of segments that held each other's nodes would be destroyed by recursion.
    const bool is_result = input.node != nullptr && !input.node->is_leaf;
    segment_->input_nodes.push_back(is_result ? std::make_shared<Node>(input.node->name, nullptr) : input.node);
    segment_->inputs.emplace_back(input.array);
    segment_->reads.trust(input.array);
  }
  if (enclosing() != nullptr && !inputs.empty()) {
    enclosing()->note("recompute", inputs.size());
    segment_->dropped_inputs = enclosing()->stash(std::exchange(segment_->inputs, {}));
  }
}

SAMPAN_BODY void FirstRun::finish(decltype(Segment::function) function, std::uint64_t result) {
  segment_->function = std::move(function);
  segment_->result = result;
  segment_->reads.finish();
  std::erase_if(segment_->operands, [](const auto& entry) { return entry.second.storage.expired(); });
}

SAMPAN_BODY void FirstRun::read(const char* operation, const Array& array, const Leaf* leaf) {
  if (enclosing() != nullptr) enclosing()->read(operation, array, leaf);
  segment_->operands.try_emplace(&array.storage(), Segment::Operand{array.weak_storage(), array.storage().version()});
}

SAMPAN_BODY void FirstRun::applied(const Record& record, std::span<const Value* const> inputs, const Array& result,
                                   bool is_taped) {
  if (enclosing() != nullptr) enclosing()->applied(record, inputs, result, is_taped);
  segment_->reads.add(record, inputs, result, is_taped);
}

SAMPAN_BODY void FirstRun::note(const char* operation, std::uint64_t choice) {
  if (enclosing() != nullptr) enclosing()->note(operation, choice);
  segment_->events.push_back({operation, choice});
}

// Each call is noted, not only the first, because the function may seed the stream in between.
SAMPAN_BODY RandomState FirstRun::random_call() {
  segment_->events.push_back({random_operation, 0});
  return segment_->draws.emplace_back(enclosing() != nullptr ? enclosing()->random_call() : claim_random_call());
}

SAMPAN_BODY Stash FirstRun::stash(ShortList<Kept> /*arrays*/) {
  segment_->stashes.emplace_back();
  return {segment_, segment_->stashes.size() - 1};
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as segments are nested.
SAMPAN_BODY SAMPAN_NOINLINE void SecondRun::refill(Segment& segment) {
  check_unchanged("the function", segment.inputs);
  const ShortList<Kept> arrays = segment.inputs.size() == segment.input_nodes.size()
                                     ? segment.inputs
                                     : segment.dropped_inputs.take("the function");
  std::vector<Value> inputs;
  inputs.reserve(arrays.size());
  for (const Kept& kept : arrays) inputs.push_back({kept.array, segment.input_nodes[inputs.size()]});

  const GradMode recording(true);
  const ObservedAsBefore observed(segment.was_observed);
  SecondRun run(segment);
  for (const Kept& kept : arrays) run.reads_.trust(kept.array);
  const std::uint64_t result = segment.function(inputs);
  if (run.events_ < segment.events.size()) report_difference(segment.events[run.events_].operation);
  if (const ReadLog::Read* const read = segment.reads.first_change(run.reads_)) {
    report_changed_operand(read->operation, read->dims);
  }
  if (result != segment.result || run.reads_.settings() != segment.reads.settings()) report_difference("its result");
  segment.stashes = std::move(run.stashes_);
}

SAMPAN_BODY SecondRun::~SecondRun() { thread_context().gpu_ordinal = previous_ordinal_; }

SAMPAN_BODY void SecondRun::read(const char* operation, const Array& array, const Leaf* leaf) {
  // What this run has made itself is not listed, but every parameter must be.
  const auto found = segment_.operands.find(&array.storage());
  if (found == segment_.operands.end() ? leaf != nullptr : found->second.version != array.storage().version()) {
    report_changed_operand(operation, array.dims());
  }
}

SAMPAN_BODY void SecondRun::applied(const Record& record, std::span<const Value* const> inputs, const Array& result,
                                    bool is_taped) {
  reads_.add(record, inputs, result, is_taped);
}

SAMPAN_BODY void SecondRun::note(const char* operation, std::uint64_t choice) {
  if (events_ == segment_.events.size()) report_difference(operation);
  const Segment::Event& expected = segment_.events[events_++];
  if (std::string_view(expected.operation) != operation || expected.digest != choice) {
    report_difference(expected.operation);
  }
}

SAMPAN_BODY RandomState SecondRun::random_call() {
  note(FirstRun::random_operation, 0);
  return segment_.draws[draws_++];
}

SAMPAN_BODY Stash SecondRun::stash(ShortList<Kept> arrays) {
  stashes_.push_back(std::move(arrays));
  return {};
}

SAMPAN_BODY SecondRun::SecondRun(const Segment& segment)
    : segment_(segment), previous_ordinal_(std::exchange(thread_context().gpu_ordinal, segment.gpu_ordinal)) {}

SAMPAN_BODY void SecondRun::report_difference(const char* place) {
  fail<AutogradError>("recompute: the function did not repeat its forward pass, and differs at ", place,
                      "; until backward, keep the train or eval mode, the frozen parameters and everything else "
                      "that it reads as they were");
}

}  // namespace sampan::detail
