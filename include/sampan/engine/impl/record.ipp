// The bodies of engine/record.hpp.
#pragma once

#include <sampan/engine/record.hpp>

namespace sampan::detail {

SAMPAN_BODY bool needs_gradient(ValueList inputs) {
  for (const Value* input : inputs) {
    if (input->requires_grad()) return grad_enabled();
  }
  return false;
}

SAMPAN_BODY SAMPAN_NOINLINE void report_reads(const char* operation, ValueList inputs,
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

SAMPAN_BODY SAMPAN_NOINLINE void connect(std::shared_ptr<Node> node, Value& result, ValueList inputs) {
  node->dims = result.dims();
  node->dtype = result.array.dtype();
  node->inputs.reserve(inputs.size());
  for (const Value* input : inputs) node->inputs.push_back(input->requires_grad() ? input->node : nullptr);
  Watcher* const watcher = thread_context().watcher;
  result.node = watcher != nullptr ? watcher->adopt(std::move(node)) : std::move(node);
}

SAMPAN_BODY SAMPAN_NOINLINE Value ForwardStep::run(const Record& record, ValueList inputs, Array* by_product) {
  const ThreadContext& thread = thread_context();
  if (thread.observer != nullptr && !inputs.empty()) announce_start(record.name, inputs[0]->array.memory().home());
  ForwardStep step(record.name, inputs, by_product, record.type->make_node != nullptr && needs_gradient(inputs));
  Value result{record.type->forward(record.operation, step)};
  if (record.type->make_node != nullptr && thread.records_gradients) {
    for (const Value* input : inputs) result.from_gradient = result.from_gradient || input->from_gradient;
  }
  if (thread.watcher != nullptr) {
    report_reads(record.name, inputs, {});
    thread.watcher->applied(record, inputs, result.array, step.is_taped_);
  }
  Observer::each([&](Observer& observer) { observer.finished(record, result.array, inputs); });
  if (step.is_taped_) {
    // Not make_shared, which would compile a control block for each record.
    std::shared_ptr<Node> node(record.type->make_node(record.operation), std::default_delete<Node>{},
                               SmallAllocator<Node>{});
    node->kept = std::move(step.kept_);
    connect(std::move(node), result, inputs);
  }
  return result;
}

SAMPAN_BODY SAMPAN_NOINLINE void ForwardStep::keep(std::initializer_list<const Array*> arrays) {
  if (thread_context().watcher != nullptr) report_reads(name_, inputs_, arrays);
  if (!is_taped_) return;
  kept_.clear();
  kept_.reserve(arrays.size());
  for (const Array* array : arrays) array != nullptr ? kept_.emplace_back(*array) : kept_.emplace_back();
}

SAMPAN_BODY void ForwardStep::give_by_product(const Array& array) const {
  if (by_product_ != nullptr) *by_product_ = array;
}

SAMPAN_BODY ForwardStep::ForwardStep(const char* name, ValueList inputs, Array* by_product, bool is_taped)
    : name_(name), inputs_(inputs), by_product_(by_product), is_taped_(is_taped) {}

}  // namespace sampan::detail
