// The bodies of dist/pserver/server_exchange.hpp.
#pragma once

#include <sampan/dist/pserver/server_exchange.hpp>

namespace sampan::detail::pserver {

SAMPAN_BODY ServerExchange::ServerExchange(const std::shared_ptr<Client>& client, const Attachment& attachment,
                                           bool leads)
    : client_(client), engine_(*attachment.engine) {
  std::unordered_map<const Storage*, Tracked*> tracked;
  engine_.parameters.for_each([&](Tracked& each) { tracked[&each.value.storage()] = &each; });
  std::vector<TensorPlan> plans;
  std::vector<Array> values;
  std::string model = model_signature(attachment.entries);
  for (const StateEntry& entry : attachment.entries) {
    const Shared& tensor = tensors_.emplace_back(Shared{entry.array, tracked[&entry.array.storage()]});
    if (const Leaf* leaf = tensor.leaf()) numbers_[leaf] = std::ssize(plans);
    const TensorPlan& plan = plans.emplace_back(plan_for(entry, tensor.tracked != nullptr));
    if (plan.has(TensorPlan::is_sharded)) model += text("'", entry.name, "' on the servers\n");
    if (entry.is_parameter && tensor.tracked == nullptr) model += text("'", entry.name, "' outside the optimizer\n");
    values.push_back(entry.array);
  }
  client_->describe(std::move(plans), attachment.policies, model, values);
  for (Index number = 0; number < std::ssize(tensors_); ++number) {
    Shared& tensor = tensors_[number];
    if (!leads) tensor.version = tensor.value.storage().version();
    if (ServerArray* const table = ServerArray::of(tensor.value)) table->bind(client_, number);
    if (tensor.tracked != nullptr) move_state(*tensor.tracked, number, leads);
  }
  if (leads) after_load();
  before_load();
}

SAMPAN_BODY void ServerExchange::gradient_ready(const Leaf& leaf, const Array& gradient) {
  if (sends_gradients_) send_gradient(numbers_.at(&leaf), gradient);
}

SAMPAN_BODY void ServerExchange::abandon_step() noexcept {
  for (Shared& tensor : tensors_) tensor.sent = {};
  try {
    client_->send_to_all(message_of(Verb::discard));
  } catch (const Error&) {
    // The job has failed, which the step is reporting.
  }
}

SAMPAN_BODY void ServerExchange::update(const void* /*program*/, const Contribution& own) {
  if (own.weight > 0) send_other_gradients();
  send_written();
  if (std::exchange(group_changes_, engine_.group_changes) != engine_.group_changes) send_settings();
  const StepControl control = engine_.parameters.read_control();
  const AnySchedule* const schedule = engine_.feed.schedule();
  const double factor = schedule != nullptr ? schedule->factor(static_cast<std::int64_t>(control.updates)) : 1;
  const StepRequest request{own.weight, own.factor, own.samples, engine_.lr * factor, control.loss_scale};
  engine_.parameters.clear_gradients();
  for (Shared& tensor : tensors_) tensor.sent = {};

  const auto proportions = std::bit_cast<std::int64_t>(own.proportions);
  std::vector<Message> answers = client_->ask_all(message_of(Verb::step, {proportions}, joined({raw_one(request)})));
  std::vector<const Tracked*> targets;
  targets.reserve(tensors_.size());
  for (const Shared& tensor : tensors_) targets.push_back(tensor.tracked);
  while (answers.front().words[0] != 0) {
    std::vector<double> totals((tensors_.size() + 1) * sums_per_pass);
    for (const Message& answer : answers) {
      const std::vector<double> sums = PayloadReader(answer).last<double>(std::ssize(totals));
      for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += sums[i];
    }
    engine_.judge_sums(totals, targets);
    answers = client_->ask_all(message_of(Verb::totals, {}, joined({raw(totals)})));
  }
  catch_up(answers.front());
}

SAMPAN_BODY dist::Job::Gathered ServerExchange::gather(std::string_view bytes, bool finishes, Index trainers) {
  if (!engine_.averaged) send_written();
  std::vector<std::pair<Index, Message>> requests;
  for (Index server = 0; server < client_->servers(); ++server) {
    requests.emplace_back(server, message_of(Verb::gather, {finishes ? 1 : 0, engine_.averaged ? 0 : 1},
                                             server == 0 ? joined({raw(bytes)}) : Array{}));
  }
  dist::Job::Gathered gathered(static_cast<std::size_t>(trainers));
  const std::vector<Message> answers = client_->ask(requests, &gathered);
  is_asked_to_stop_ = std::ranges::any_of(answers, [](const Message& each) { return each.words[1] != 0; });
  is_behind_ = engine_.averaged;
  if (!is_behind_) catch_up(answers.front());
  return gathered;
}

SAMPAN_BODY void ServerExchange::before_save() {
  const std::vector<Message> answers = client_->ask_all(message_of(Verb::fetch_scalars));
  const Index count = engine_.layout.scalars;
  before_load();
  for (Index number = 0; number < std::ssize(tensors_); ++number) {
    Tracked* const tracked = tensors_[number].tracked;
    const std::span<const Slice> slices = client_->layout().slices_of(number);
    if (tracked == nullptr || slices.empty()) continue;
    PayloadReader reader(answers[slices.front().server]);
    reader.bytes(number * count, sizeof(double));
    const std::vector<double> scalars = reader.items<double>(count);
    if (scalars[0] == 0) continue;
    tracked->scalars = Array::from_host(Cpu::memory(), DType::f64, {count}, scalars.data());
    tracked->state = tracked->remote_state;
  }
}

SAMPAN_BODY void ServerExchange::before_load() {
  engine_.parameters.for_each([](Tracked& tracked) { tracked.state = tracked.scalars = {}; });
}

SAMPAN_BODY void ServerExchange::after_load() {
  const Array all = Array::zeros(Cpu::memory(), DType::f64, {std::ssize(tensors_), engine_.layout.scalars});
  for (Index number = 0; number < std::ssize(tensors_); ++number) {
    const Tracked* const tracked = tensors_[number].tracked;
    if (tracked != nullptr && tracked->scalars.defined()) all.sliced(0, number, 1).overwrite(tracked->scalars);
  }
  client_->ask_all(
      message_of(Verb::store_scalars, {}, joined({raw_one(engine_.parameters.read_control()), bytes_of(all)})));
}

SAMPAN_BODY void ServerExchange::set_averaged(bool averaged) {
  if (averaged) {
    send_written();
    before_save();  // whose answers also show that the servers have those values
  }
  for (Shared& tensor : tensors_) tensor.version = tensor.value.storage().version();
  if (std::exchange(is_behind_, false)) catch_up(client_->ask_all(message_of(Verb::refresh)).front());
}

SAMPAN_BODY TensorPlan ServerExchange::plan_for(const StateEntry& entry, bool is_optimized) {
  const Dims& dims = entry.array.dims();
  const DType dtype = entry.array.dtype();
  const int row_axes = dims.rank() > 0 ? 1 : 0;
  TensorPlan plan{dims.product(0, row_axes), dims.product(row_axes, dims.rank()), static_cast<Index>(size_of(dtype))};
  if (dtype != DType::f32 && dtype != DType::f64) return plan;
  plan.real_bytes = plan.element_bytes;
  if (entry.is_parameter) plan.flags |= TensorPlan::is_parameter;
  if (is_optimized) plan.flags |= TensorPlan::is_optimized;
  if (const ServerArray* const table = ServerArray::of(entry.array)) {
    if (table->is_bound()) fail<ValueError>("attach: '", entry.name, "' lies on the servers of another job");
    table->describe(plan);
  }
  return plan;
}

SAMPAN_BODY void ServerExchange::move_state(Tracked& tracked, Index number, bool leads) const {
  const Dims dims = tracked.state_dims(engine_.layout);
  tracked.remote_state = ServerArray::make(tracked.value.memory().home(), tracked.value.dtype(), dims, true);
  ServerArray::of(tracked.remote_state)->bind(client_, number);
  for (int slot = 0; leads && tracked.state.defined() && slot < dims[0]; ++slot) {
    tracked.slot_of(tracked.remote_state, slot).overwrite(tracked.slot_of(tracked.state, slot));
  }
}

SAMPAN_BODY void ServerExchange::send_slices(Verb verb, Index number, const Array& whole) const {
  const Layout& layout = client_->layout();
  const Array values = on_host(whole);
  for (const Slice& slice : layout.slices_of(number)) {
    client_->send(slice.server, message_of(verb, {layout.number_of(slice)}, client_->rows_of(values, slice)));
  }
}

SAMPAN_BODY void ServerExchange::send_gradient(Index number, const Array& gradient) {
  tensors_[number].sent = gradient;
  send_slices(Verb::gradient, number, gradient);
}

SAMPAN_BODY void ServerExchange::send_other_gradients() {
  for (Index number = 0; number < std::ssize(tensors_); ++number) {
    Leaf* const leaf = tensors_[number].leaf();
    if (leaf == nullptr || !tensors_[number].tracked->is_due()) continue;
    leaf->settle_gradient(false);
    if (!leaf->gradient.defined()) {
      send_rows(number, leaf->row_gradients.front());
    } else if (!leaf->gradient.shares_storage(tensors_[number].sent)) {
      send_gradient(number, leaf->gradient);
    }
  }
}

SAMPAN_BODY void ServerExchange::send_rows(Index number, const RowGradient& merged) const {
  const Layout& layout = client_->layout();
  const Array rows = on_host(merged.rows);
  const Array values = on_host(merged.values);
  const auto row_bytes = static_cast<std::size_t>(layout.plans()[number].row_bytes());
  for (const Slice& slice : layout.slices_of(number)) {
    const auto [first, own] =
        Client::rows_within(slice, {rows.data<std::int64_t>(), static_cast<std::size_t>(rows.size())});
    const Array payload = joined({raw(own), bytes_of(values).subspan(first * row_bytes, own.size() * row_bytes)});
    client_->send(slice.server, message_of(Verb::row_gradient, {layout.number_of(slice), std::ssize(own)}, payload));
  }
}

SAMPAN_BODY void ServerExchange::send_written() const {
  for (Index number = 0; number < std::ssize(tensors_); ++number) {
    if (tensors_[number].is_written()) send_slices(Verb::written, number, tensors_[number].value);
  }
}

SAMPAN_BODY void ServerExchange::send_settings() const {
  std::vector<TensorSettings> all;
  for (const Shared& tensor : tensors_) {
    const ParameterSettings own = tensor.tracked != nullptr ? tensor.tracked->settings : ParameterSettings{};
    all.push_back({own.lr_factor, own.weight_decay, own.decay_replaced, own.excluded});
  }
  client_->send_to_all(message_of(Verb::settings, {}, joined({raw(all)})));
}

SAMPAN_BODY void ServerExchange::catch_up(const Message& answer) {
  StepControl control = PayloadReader(answer).last<StepControl>(1).front();
  control.lr = engine_.lr;
  const StepControl before = engine_.parameters.read_control();
  control.weight = before.weight;  // of an open group of GradientMerge
  engine_.parameters.write_control(control);
  rescale_held_gradients(engine_, before.loss_scale);
  engine_.feed.refill(engine_.parameters, static_cast<std::int64_t>(control.updates));
  for (Shared& tensor : tensors_) tensor.version = tensor.value.storage().version();
}

}  // namespace sampan::detail::pserver
