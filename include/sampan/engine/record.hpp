// How an operation enters the graph.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <sampan/engine/array_math.hpp>
#include <sampan/engine/grad_mode.hpp>
#include <sampan/engine/graph.hpp>
#include <sampan/engine/watcher.hpp>
#include <span>
#include <utility>

namespace sampan::detail {

/// A Node::Accumulate.
template <Floating T, AnyDevice Device>
void accumulate_gradient(Array& total, Array more) {
  const Device device = Device::owning(more.memory());
  if (!total.defined()) {
    total = more.is_contiguous() ? std::move(more) : contiguous<T>(device, more);
    return;
  }
  // One gradient is often handed to several inputs, so only an array that nobody else sees is written in place.
  const Array sum = total.is_exclusive() ? total : allocate<T>(device, total.dims());
  Mapper<Compute<T>, T, T, T>::into(device, sum, functor::Add{}, total, more);
  total = sum;
}

template <class Rule>
struct RuleNode final : Node {
  RuleNode(const char* operation, Accumulate add, Rule backward_rule)
      : Node(operation, add), rule(std::move(backward_rule)) {}

  void backward(BackwardStep& step) override { (*rule)(step); }
  void drop_rule() override { rule.reset(); }

  std::optional<Rule> rule;
};

/// A braced list, or a run-time sequence, of values that live at least as long as the call that takes it.
class ValueList : public std::span<const Value* const> {
 public:
  ValueList(std::initializer_list<const Value*> values) : span(values.begin(), values.size()) {}
  ValueList(const std::vector<const Value*>& values) : span(values) {}
};

/// Whether an operation on these has to be recorded.
inline bool needs_gradient(ValueList inputs) {
  for (const Value* input : inputs) {
    if (input->requires_grad()) return grad_enabled();
  }
  return false;
}

/// Tells a recomputed call, if one is under way, what an operation reads.
SAMPAN_NOINLINE inline void report_reads(const char* operation, ValueList inputs,
                                         std::initializer_list<const Array*> others) {
  Watcher* const watcher = thread_context().watcher;
  if (watcher == nullptr) return;
  for (const Value* input : inputs) {
    if (input->array.defined()) watcher->read(operation, input->array, input->leaf());
  }
  for (const Array* array : others) {
    if (array != nullptr && array->defined()) watcher->read(operation, *array, nullptr);
  }
}

SAMPAN_NOINLINE inline void announce_result(const char* operation, const Array& result, ValueList inputs) {
  Observer::each([&](Observer& observer) { observer.finished(operation, result, inputs); });
}

SAMPAN_NOINLINE inline Value connect(std::shared_ptr<Node> origin, const Array& result, ValueList inputs,
                                     std::initializer_list<const Array*> kept) {
  Node& node = *origin;
  node.inputs.reserve(inputs.size());
  for (const Value* input : inputs) node.inputs.push_back(input->requires_grad() ? input->node : nullptr);
  node.kept.reserve(kept.size());
  for (const Array* array : kept) {
    const bool present = array != nullptr && array->defined();
    node.kept.push_back(present ? Kept{*array, array->storage().version()} : Kept{{}, 0});
  }
  Watcher* const watcher = thread_context().watcher;
  return {result, watcher != nullptr ? watcher->adopt(std::move(origin), result.dims()) : std::move(origin)};
}

/// `array`, if `needed`; for a list of kept arrays.
inline const Array* keep_if(bool needed, const Array& array) { return needed ? &array : nullptr; }

/// Makes `result`, of element type `T`, the outcome of an operation on `inputs`. `rule(BackwardStep&)` gives them
/// their gradients. Every array that it reads must be listed in `kept`, not captured, so that changes are noticed.
template <Element T, AnyDevice Device, class Rule>
Value record(const char* operation, const Array& result, ValueList inputs, std::initializer_list<const Array*> kept,
             [[maybe_unused]] Rule rule) {
  report_reads(operation, inputs, kept);
  announce_result(operation, result, inputs);
  if constexpr (Floating<T>) {
    if (needs_gradient(inputs)) {
      // Not make_shared, which would compile a control block for each rule.
      std::shared_ptr<Node> node(
          static_cast<Node*>(new RuleNode<Rule>(operation, accumulate_gradient<T, Device>, std::move(rule))));
      return connect(std::move(node), result, inputs, kept);
    }
  }
  return {result};
}

}  // namespace sampan::detail
