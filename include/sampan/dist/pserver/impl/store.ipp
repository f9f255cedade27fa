// The bodies of dist/pserver/store.hpp.
#pragma once

#include <sampan/dist/pserver/store.hpp>

namespace sampan::detail::pserver {

/// Gives `rows` what one process would have drawn for those rows of the table.
template <class T, class Draw>
void draw_rows(const Array& rows, Index first_row, const Draw& draw, const RandomState& state) {
  cpu::draw_samples(RandomMap<Draw, T>{draw, state, rows.dims()[0], rows.dims()[1], nullptr, rows.data<T>()},
                    first_row);
}

SAMPAN_BODY Store::Store(OptimizerEngine& engine, Layout layout, Index server)
    : engine_(engine), layout_(std::move(layout)) {
  for (const Slice& slice : layout_.slices()) {
    if (slice.server == server) add(slice);
  }
  // Only now, since adding moves them.
  std::map<const Storage*, Tracked*> tracked;
  engine_.parameters.for_each([&](Tracked& each) { tracked[&each.value.storage()] = &each; });
  for (auto& [number, each] : held_) {
    each.tracked = tracked[&each.value.storage()];
    if (each.tracked != nullptr) tensors_[each.tracked] = each.slice.tensor;
  }
}

SAMPAN_BODY Store::Held& Store::named_by(const Message& message) {
  const auto found = held_.find(message.words[0]);
  require(found != held_.end(), message);
  return found->second;
}

SAMPAN_BODY void Store::take_settings(const Message& message) {
  const std::vector<TensorSettings> all = PayloadReader(message).last<TensorSettings>(tensor_count());
  for (auto& [number, each] : held_) {
    if (each.tracked == nullptr) continue;
    const TensorSettings& own = all[each.slice.tensor];
    ParameterSettings& settings = each.tracked->settings;
    settings = {own.lr_factor, own.weight_decay, own.decay_replaced, own.excluded, settings.is_buffer};
  }
}

SAMPAN_BODY Array Store::fetch_rows(const Message& message) {
  const Held& each = named_by(message);
  PayloadReader reader(message);
  const std::vector<std::int64_t> rows = reader.last<std::int64_t>(static_cast<Index>(reader.left() / 8));
  const Index row_bytes = plan_of(each).row_bytes();
  require(std::ssize(rows) <= static_cast<Index>(most_payload_bytes) / row_bytes, message);
  Array found(Cpu::memory(), DType::u8, {std::ssize(rows) * row_bytes});
  std::byte* next = found.data<std::byte>();
  for (const std::int64_t row : rows) {
    require(row >= 0 && row < each.slice.rows, message);
    next = std::copy_n(each.value.data<std::byte>() + row * row_bytes, row_bytes, next);
  }
  return found;
}

SAMPAN_BODY Array Store::download(const Message& message) {
  const std::uint64_t count = PayloadReader(message).last<std::uint64_t>(1).front();
  return joined({window(message, count)});
}

SAMPAN_BODY void Store::upload(const Message& message) {
  const std::span<const std::byte> bytes = bytes_of(message.payload);
  std::copy(bytes.begin(), bytes.end(), window(message, bytes.size()).begin());
  if (message.words[1] == value_slot) named_by(message).value.mark_changed();
}

SAMPAN_BODY Array Store::fetch_scalars() const {
  Array all = Array::zeros(Cpu::memory(), DType::f64, {tensor_count(), engine_.layout.scalars});
  for (const auto& [number, each] : held_) {
    if (each.tracked == nullptr || !each.tracked->scalars.defined()) continue;
    all.sliced(0, each.slice.tensor, 1).overwrite(each.tracked->scalars);
  }
  return all;
}

SAMPAN_BODY void Store::store_scalars(const Message& message) {
  PayloadReader reader(message);
  const StepControl control = reader.items<StepControl>(1).front();
  const Index count = engine_.layout.scalars;
  const std::vector<double> all = reader.last<double>(tensor_count() * count);
  const auto is_count = [](double value) { return value >= 0 && value <= 0x1p53; };
  require(
      is_count(control.updates) &&
          std::ranges::all_of(held_, [&](const auto& each) { return is_count(all[each.second.slice.tensor * count]); }),
      message);
  engine_.parameters.write_control(control);
  for (auto& [number, each] : held_) {
    if (each.tracked == nullptr) continue;
    each.tracked->version.reset();  // the loaded weights, which follow, belong to this state
    const double* const own = all.data() + each.slice.tensor * count;
    if (own[0] == 0) {
      each.tracked->state = each.tracked->scalars = {};
    } else {
      std::copy_n(own, count, with_state(*each.tracked).scalars.data<double>());
    }
  }
}

SAMPAN_BODY void Store::add(const Slice& slice) {
  const TensorPlan& plan = layout_.plans()[slice.tensor];
  const DType dtype = plan.real_bytes == 0 ? DType::u8 : plan.real_bytes == 8 ? DType::f64 : DType::f32;
  Value value{Array::zeros(Cpu::memory(), dtype, {slice.rows, dtype == DType::u8 ? plan.row_bytes() : plan.width})};
  held_.emplace(layout_.number_of(slice), Held{slice, value.array});
  if (dtype == DType::u8) return;
  with_real(dtype, [&]<class T>(T /*zero*/) {
    if (plan.has(TensorPlan::is_sharded) && plan.has(TensorPlan::starts_normal)) {
      draw_rows<T>(value.array, slice.first_row, NormalDraw{plan.first, plan.second}, plan.random);
    } else if (plan.has(TensorPlan::is_sharded)) {
      draw_rows<T>(value.array, slice.first_row, UniformDraw{plan.first, plan.second}, plan.random);
    }
    if (!plan.has(TensorPlan::is_parameter)) return;
    value.node = std::make_shared<Leaf>(value.array, accumulate_gradient<T, Cpu>);
    value.leaf()->settle_rows = settle_row_gradients<T, Cpu>;
  });
  if (!plan.has(TensorPlan::is_optimized)) return;
  const std::vector<Shelf>& shelves = engine_.parameters.shelves();
  const auto shelf = std::ranges::find(shelves, dtype, &Shelf::dtype);
  if (shelf == shelves.end()) fail<JobError>("this server cannot update tensors of ", name_of(dtype));
  engine_.parameters.add({}, value, {}, shelf->kernels);
}

SAMPAN_BODY Tracked& Store::with_state(Tracked& tracked) const {
  if (!tracked.scalars.defined()) tracked.restart(engine_.layout);
  return tracked;
}

SAMPAN_BODY std::span<std::byte> Store::window(const Message& message, std::size_t count) {
  const Held& each = named_by(message);
  const auto [number, slot, offset] = message.words;
  const std::size_t size = each.value.bytes();
  require(offset >= 0 && count <= std::min(size, transfer_bytes) && static_cast<std::size_t>(offset) <= size - count,
          message);
  if (slot == value_slot) {
    // The values of the others may be on their way to a trainer, and change only with a step.
    require(plan_of(each).has(TensorPlan::is_sharded), message);
    return {each.value.data<std::byte>() + offset, count};
  }
  require(each.tracked != nullptr && slot >= 0 && slot < each.tracked->state_dims(engine_.layout)[0], message);
  const Tracked& tracked = with_state(*each.tracked);
  return {tracked.slot_of(tracked.state, static_cast<int>(slot)).data<std::byte>() + offset, count};
}

}  // namespace sampan::detail::pserver
