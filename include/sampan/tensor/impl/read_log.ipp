// The bodies of tensor/read_log.hpp.
#pragma once

#include <bit>
#include <sampan/core/global_state.hpp>
#include <sampan/tensor/read_log.hpp>

namespace sampan::detail {

SAMPAN_BODY void ReadLog::trust(const Array& array) {
  if (array.defined()) trusted_[&array.storage()] = {array.weak_storage(), array.storage().version()};
}

SAMPAN_BODY bool ReadLog::trusts(const Value& input) const {
  const Storage& storage = input.array.storage();
  if (input.leaf() != nullptr && !storage.is_exposed()) return true;
  const auto found = trusted_.find(&storage);
  return found != trusted_.end() && found->second.version == storage.version();
}

SAMPAN_BODY void ReadLog::add(const Record& record, std::span<const Value* const> inputs, const Array& result,
                              bool is_taped) {
  bool trusts_result = true;
  for (const Value* input : inputs) {
    const Array& array = input->array;
    inputs_ += is_taped ? 1 : 0;
    if (!array.defined() || trusts(*input)) continue;
    trusts_result = trusts_result && is_taped && !result.shares_storage(array);
    if (!is_taped) continue;
    Read& read = reads_[inputs_] = {record.name, array.dims()};
    if (array.memory().is_host() && (!input->requires_grad() || array.storage().is_exposed())) {
      read.digest = digest_with_elements(0, array);
    } else {
      read.held.array = array;
      read.held.version = array.storage().version();
    }
  }
  if (trusts_result) trust(result);
  if (is_taped) record.type->list_attributes(record.operation, *this);
}

SAMPAN_BODY void ReadLog::take(const char* /*names*/, std::initializer_list<AttributeValue> values) {
  for (const AttributeValue& value : values) {
    settings_ = digest_with(settings_, static_cast<std::uint64_t>(value.integer));
    settings_ = digest_with(settings_, std::bit_cast<std::uint64_t>(value.real));
    for (const Index item : value.integers) settings_ = digest_with(settings_, static_cast<std::uint64_t>(item));
  }
}

SAMPAN_BODY void ReadLog::finish() {
  trusted_ = {};
  // A plain number becomes such a scalar, and comparing each would wait for the GPU.
  std::erase_if(reads_, [](const auto& entry) {
    const Array& held = entry.second.held.array;
    return held.defined() && held.rank() == 0 && held.is_exclusive();
  });
}

/// It waits for a GPU.
inline std::uint64_t digest_on_host(const Array& array) {
  if (array.memory().is_host() || array.size() == 0) return digest_with_elements(0, array);
  Index span = 1;
  for (int axis = 0; axis < array.rank(); ++axis) span += (array.dims()[axis] - 1) * array.strides()[axis];
  return digest_with_elements(0, array.view({span}, {1}).copied_to(Cpu::memory()).view(array.dims(), array.strides()));
}

inline bool elements_differ(const Kept& first, const Kept& again) {
  const Array& a = first.array;
  const Array& b = again.array;
  if (!a.defined() || !b.defined() || (a.address() == b.address() && a.strides() == b.strides())) return false;
  // After a later write, or while a step is being captured, the elements are not those that were read.
  if (first.version_differs() || again.version_differs()) return false;
  return thread_context().replayables == nullptr && digest_on_host(a) != digest_on_host(b);
}

SAMPAN_BODY const ReadLog::Read* ReadLog::first_change(const ReadLog& again) const {
  for (const auto& [place, read] : reads_) {
    const auto found = again.reads_.find(place);
    if (found == again.reads_.end()) continue;
    if (read.digest != found->second.digest || elements_differ(read.held, found->second.held)) return &read;
  }
  return nullptr;
}

}  // namespace sampan::detail
