// The bodies of dist/collective/buckets.hpp.
#pragma once

#include <sampan/dist/collective/buckets.hpp>

namespace sampan::detail {

SAMPAN_BODY Buckets::Buckets(Communicator& communicator, const std::vector<Leaf*>& leaves, Index bucket_bytes)
    : communicator_(&communicator), bucket_bytes_(bucket_bytes) {
  for (Leaf* leaf : leaves) {
    places_.emplace(leaf, slots_.size());
    slots_.push_back({leaf});
  }
}

SAMPAN_BODY void Buckets::begin(const Contribution& own) {
  own_ = own;
  sent_ = 0;
  for (Slot& slot : slots_) slot.offered = {};
}

SAMPAN_BODY void Buckets::offer(const Leaf& leaf, const Array& gradient) {
  const auto found = places_.find(&leaf);
  if (found == places_.end()) return;
  Slot& slot = slots_[found->second];
  if (!slot.packed.defined() || slot.offered.defined()) return;
  slot.offered = gradient;
  pack(slot, gradient);
}

SAMPAN_BODY void Buckets::send_full() {
  const auto is_offered = [&](std::size_t member) { return slots_[member].offered.defined(); };
  for (; sent_ < buckets_.size() && std::ranges::all_of(buckets_[sent_].members, is_offered); ++sent_) {
    communicator_->start_sum(buckets_[sent_].data);
  }
}

SAMPAN_BODY bool Buckets::send_rest(const Contribution& own) {
  bool is_right = own.weight == own_.weight && own.factor == own_.factor;
  for (Slot& slot : slots_) {
    if (!slot.packed.defined()) continue;
    const Array gradient = slot.leaf->frozen ? Array{} : slot.leaf->gradient;
    if (!slot.offered.defined()) pack(slot, gradient);
    is_right = is_right && slot.leaf->row_gradients.empty() &&
               (!slot.offered.defined() || slot.offered.shares_storage(gradient));
    slot.offered = {};
  }
  for (; sent_ < buckets_.size(); ++sent_) communicator_->start_sum(buckets_[sent_].data);
  return is_right;
}

SAMPAN_BODY bool Buckets::cover(const std::vector<GradientKind>& kinds) const {
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (kinds[i] == GradientKind::dense && !slots_[i].packed.defined()) return false;
  }
  return true;
}

SAMPAN_BODY void Buckets::adapt_to(const std::vector<GradientKind>& kinds) {
  bool changes = false;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    slot.idle_steps = kinds[i] == GradientKind::dense ? 0 : std::min(slot.idle_steps + 1, forgotten);
    changes = changes || slot.packed.defined() != (slot.idle_steps < forgotten);
  }
  if (changes) lay_out();
}

SAMPAN_BODY void Buckets::send_afresh(const std::vector<GradientKind>& kinds, const Contribution& own) {
  begin(own);
  const auto is_dense = [&](std::size_t member) { return kinds[member] == GradientKind::dense; };
  for (const Bucket& bucket : buckets_) {
    if (std::ranges::none_of(bucket.members, is_dense)) continue;
    for (const std::size_t member : bucket.members) {
      Leaf& leaf = *slots_[member].leaf;
      const bool counts = is_dense(member) && !leaf.frozen;
      if (counts) leaf.settle_gradient(true);
      pack(slots_[member], counts ? leaf.gradient : Array{});
    }
    communicator_->start_sum(bucket.data);
    communicator_->progress();
  }
}

SAMPAN_BODY Array Buckets::sum_for(std::size_t parameter) const {
  const Slot& slot = slots_[parameter];
  return in_memory(slot.leaf->value.memory(), slot.packed);
}

SAMPAN_BODY void Buckets::pack(const Slot& slot, const Array& gradient) const {
  Memory& memory = communicator_->memory();
  if (!gradient.defined() || own_.weight == 0) return memory.zero(slot.packed.address(), slot.packed.bytes());
  communicator_->kernels(gradient.dtype()).scale(slot.packed, own_.factor, in_memory(memory, gradient));
}

SAMPAN_BODY void Buckets::lay_out() {
  buckets_.clear();
  for (Slot& slot : slots_) slot.packed = {};
  for (const DType dtype : {DType::f32, DType::f64}) {
    std::vector<std::size_t> members;
    Index size = 0;
    for (std::size_t i = slots_.size(); i-- > 0;) {
      const Array& value = slots_[i].leaf->value;
      if (value.dtype() != dtype || slots_[i].idle_steps == forgotten) continue;
      members.push_back(i);
      size += round_up(value.size(), alignment);
      if (size * static_cast<Index>(size_of(dtype)) < bucket_bytes_) continue;
      add_bucket(std::exchange(members, {}), dtype, std::exchange(size, 0));
    }
    if (!members.empty()) add_bucket(std::move(members), dtype, size);
  }
  // With both types, the bucket whose last gradient comes first.
  std::ranges::sort(buckets_, std::greater<>{}, [](const Bucket& bucket) { return bucket.members.back(); });
}

SAMPAN_BODY void Buckets::add_bucket(std::vector<std::size_t> members, DType dtype, Index size) {
  const Array data = Array::zeros(communicator_->memory(), dtype, {size});
  Index offset = 0;
  for (const std::size_t member : members) {
    const Array& value = slots_[member].leaf->value;
    slots_[member].packed = data.sliced(0, offset, value.size()).reshaped(value.dims());
    offset += round_up(value.size(), alignment);
  }
  buckets_.push_back({std::move(members), data});
}

}  // namespace sampan::detail
