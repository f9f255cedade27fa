// The bodies of dist/pserver/round.hpp.
#pragma once

#include <sampan/dist/pserver/round.hpp>
#include <sampan/tensor/loss_terms.hpp>

namespace sampan::detail::pserver {

SAMPAN_BODY void Parcel::add(Store& store, Message message) {
  const Store::Held& held = store.named_by(message);
  const TensorPlan& plan = store.plan_of(held);
  const auto verb = static_cast<Verb>(message.kind);
  PayloadReader reader(message);
  if (verb == Verb::row_gradient) {
    for (const std::int64_t row : reader.items<std::int64_t>(message.words[1])) {
      require(row >= 0 && row < held.slice.rows, message);
    }
    reader.bytes(message.words[1], static_cast<std::size_t>(plan.row_bytes()));
    require(reader.left() == 0, message);
  } else {
    require(reader.left() == held.value.bytes(), message);
  }
  require(verb == Verb::written || (held.tracked != nullptr && held.tracked->leaf() != nullptr), message);
  const Index number = message.words[0];
  (verb == Verb::written ? written : gradients)[number] = std::move(message);
}

SAMPAN_BODY Array rows_in(const Message& message, std::size_t offset, const Array& like, Index rows) {
  return Array::borrowed(Cpu::memory(), like.dtype(), like.dims().with(0, rows),
                         message.payload.data<std::byte>() + offset);
}

SAMPAN_BODY void take_written(Store& store, std::span<const Parcel> parcels) {
  std::map<Index, std::vector<const Parcel*>> writers;
  for (const Parcel& parcel : parcels) {
    for (const auto& [number, message] : parcel.written) writers[number].push_back(&parcel);
  }
  for (const auto& [number, all] : writers) {
    const Store::Held& held = store.held().at(number);
    const TensorPlan& plan = store.plan_of(held);
    const auto values_of = [&, slice = number](const Parcel* parcel) {
      return rows_in(parcel->written.at(slice), 0, held.value, held.slice.rows);
    };
    std::vector<Array> copies;
    std::vector<double> shares;
    double total = 0;
    for (const Parcel* parcel : all) {
      if (plan.real_bytes == 0 || plan.has(TensorPlan::is_parameter) || !(parcel->request.samples > 0)) continue;
      copies.push_back(values_of(parcel));
      total += shares.emplace_back(parcel->request.samples);
    }
    if (copies.size() < 2) {
      held.value.overwrite(copies.empty() ? values_of(all.front()) : copies.front());
      continue;
    }
    for (double& share : shares) share /= total;
    with_real(held.value.dtype(),
              [&]<class T>(T /*zero*/) { held.value.overwrite(weighted_mean<T, Cpu>(Cpu::memory(), copies, shares)); });
  }
}

SAMPAN_BODY Round::Round(Store& store, const void* program, std::vector<Parcel> parcels)
    : store_(store), program_(program), parcels_(std::move(parcels)), passes_left_(store.engine().layout.passes) {
  take_written(store_, parcels_);
  // In units of the largest factor, so that one gradient, or several of equal weight, need not be scaled.
  double unit = 0;
  const Parcel* first = nullptr;
  for (const Parcel& parcel : parcels_) {
    if (!(parcel.request.weight > 0)) continue;
    if (first != nullptr) require_same_proportions("job", parcel.proportions, first->proportions);
    if (first == nullptr) first = &parcel;
    unit = std::max(unit, parcel.request.factor);
  }
  for (const Parcel& parcel : parcels_) {
    if (!(parcel.request.weight > 0 && unit > 0)) continue;
    weight_ += parcel.request.weight / unit;
    for (const auto& [number, message] : parcel.gradients) {
      const Store::Held& held = store_.held().at(number);
      with_real(held.value.dtype(), [&, &sent = message]<class T>(T /*zero*/) {
        add_gradient<T>(held, sent, parcel.request.factor / unit);
      });
    }
  }
}

SAMPAN_BODY Array Round::measure() {
  OptimizerEngine& engine = enter();
  if (sums_.empty()) sums_ = engine.zero_sums();
  engine.measure(program_, passes_left_ - 1, sums_);
  Array table = Array::zeros(Cpu::memory(), DType::f64, {sum_count()});
  places_.clear();
  const std::vector<Shelf>& shelves = engine.parameters.shelves();
  for (std::size_t shelf = 0; shelf < shelves.size(); ++shelf) {
    const StepTables tables = engine.tables_of(shelf, sums_);
    Index position = 0;
    for (const Tracked& tracked : shelves[shelf].tracked) {
      if (tracked.is_due())
        places_.push_back({store_.tensor_of(tracked), tables.sums_of(passes_left_ - 1, position++)});
    }
    places_.push_back({store_.tensor_count(), tables.totals_of(passes_left_ - 1)});
  }
  for (const auto& [row, sums] : places_) {
    double* const total = table.data<double>() + row * sums_per_pass;
    // Every shelf has the totals of all.
    for (int i = 0; i < sums_per_pass; ++i) total[i] = sums[i] + (row < store_.tensor_count() ? total[i] : 0);
  }
  engine.parameters.clear_gradients();
  return table;
}

SAMPAN_BODY void Round::take_totals(const std::vector<double>& table) {
  for (const auto& [row, sums] : places_) std::copy_n(table.data() + row * sums_per_pass, sums_per_pass, sums);
  --passes_left_;
}

SAMPAN_BODY OptimizerEngine& Round::enter() {
  OptimizerEngine& engine = store_.engine();
  const StepRequest& first = parcels_.front().request;
  StepControl control = engine.parameters.read_control();
  control.lr = first.rate;
  // The loss scale of an asynchronous job may have changed since the trainer used it.
  control.weight = weight_ * (first.loss_scale / control.loss_scale);
  engine.parameters.write_control(control);
  for (const auto& [leaf, gradient] : gradients_) {
    leaf->gradient = gradient.dense;
    leaf->row_gradients = gradient.rows;
  }
  engine.choose_targets();
  return engine;
}

}  // namespace sampan::detail::pserver
