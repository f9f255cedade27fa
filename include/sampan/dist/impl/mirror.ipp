// The bodies of dist/mirror.hpp.
#pragma once

#include <sampan/dist/mirror.hpp>

namespace sampan::detail {

SAMPAN_BODY Value Mirror::copy_tensor(const Value& original) {
  const auto [place, is_new] = places_.try_emplace(&original.array.storage(), reflections_.size());
  if (!is_new) return reflections_[place->second].own;
  // What a model on GPUs keeps on the host or on servers stays there.
  Memory& own_memory = original.array.memory();
  Memory& memory = own_memory.is_host() || own_memory.is_remote() || memory_->is_host() ? own_memory : *memory_;
  const Leaf* const leaf = original.leaf();
  Value own{leaf != nullptr && &memory == &original.array.memory() ? original.array : original.array.copied_to(memory)};
  if (leaf != nullptr) {
    own.node = std::make_shared<Leaf>(own.array, leaf->accumulate);
    own.node->frozen = leaf->frozen;
    originals_.emplace(own.leaf(), leaf);
  }
  reflections_.push_back({original, own, own.array.storage().version()});
  return own;
}

SAMPAN_BODY bool Mirror::has_made(const Array& array) const {
  return std::ranges::any_of(reflections_,
                             [&](const Reflection& each) { return each.own.array.shares_storage(array); });
}

SAMPAN_BODY const Leaf* Mirror::original_of(const Leaf& leaf) const {
  const auto found = originals_.find(&leaf);
  return found != originals_.end() ? found->second : nullptr;
}

SAMPAN_BODY void Mirror::hand_over_gradients() const {
  for (const Reflection& each : reflections_) {
    Leaf* const from = each.own.leaf();
    if (from == nullptr) continue;
    Leaf& to = *each.original.leaf();
    const auto home = [&](Array& array) {
      const bool is_away = array.defined() && &array.memory() != &to.value.memory().home();
      return is_away ? array.copied_to(to.value.memory().home()) : std::exchange(array, {});
    };
    if (from->gradient.defined()) to.accumulate(to.gradient, home(from->gradient));
    for (RowGradient& piece : from->row_gradients) {
      to.settle_rows = from->settle_rows;
      to.row_gradients.push_back({home(piece.rows), home(piece.values), home(piece.sources)});
    }
  }
}

SAMPAN_BODY void Mirror::hand_over_buffers() const {
  for (const Reflection& each : reflections_) {
    if (each.own.leaf() != nullptr || each.own.array.storage().version() == each.version) continue;
    each.original.array.overwrite(each.own.array);
  }
}

SAMPAN_BODY Mirror::Restore::~Restore() { thread_context().copier = previous; }

SAMPAN_BODY ReplicaScope::ReplicaScope(const Mirror& mirror, int gpu_ordinal, const RandomState& random)
    : random_(random),
      ordinal_(std::exchange(thread_context().gpu_ordinal, gpu_ordinal)),
      replica_(std::exchange(thread_context().replica, &mirror)) {}

SAMPAN_BODY ReplicaScope::~ReplicaScope() {
  thread_context().gpu_ordinal = ordinal_;
  thread_context().replica = replica_;
}

SAMPAN_BODY Mirror::Mirror(Memory& memory) : memory_(&memory) {}

}  // namespace sampan::detail
