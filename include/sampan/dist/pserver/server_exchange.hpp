// A trainer's side of a step: gradients go to the servers, and weights come back.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <sampan/dist/attachment.hpp>
#include <sampan/dist/held_gradients.hpp>
#include <sampan/dist/pserver/server_array.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::detail::pserver {

/// The trainer keeps the rate, the schedule and the groups, and sends what they come to. So a server needs none.
class SAMPAN_VISIBLE ServerExchange final : public Exchange {
 public:
  /// Has the servers take the model. The first gather then gives them the weights of the one that `leads`.
  ServerExchange(const std::shared_ptr<Client>& client, const Attachment& attachment, bool leads)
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

  void begin_backward(const Contribution& own) override { sends_gradients_ = own.weight > 0; }

  void gradient_ready(const Leaf& leaf, const Array& gradient) override {
    if (sends_gradients_) send_gradient(numbers_.at(&leaf), gradient);
  }

  void abandon_step() noexcept override {
    for (Shared& tensor : tensors_) tensor.sent = {};
    try {
      client_->send_to_all(message_of(Verb::discard));
    } catch (const Error&) {
      // The job has failed, which the step is reporting.
    }
  }

  void update(const void* /*program*/, const Contribution& own) override {
    if (own.weight > 0) send_other_gradients();
    send_written();
    if (std::exchange(group_changes_, engine_.group_changes) != engine_.group_changes) send_settings();
    const StepControl control = engine_.parameters.read_control();
    const AnySchedule* const schedule = engine_.feed.schedule();
    const double factor = schedule != nullptr ? schedule->factor(static_cast<std::int64_t>(control.updates)) : 1;
    const StepRequest request{own.weight, own.factor, own.samples, engine_.lr * factor, control.loss_scale};
    engine_.parameters.clear_gradients();
    for (Shared& tensor : tensors_) tensor.sent = {};

    std::vector<Message> answers = client_->ask_all(message_of(Verb::step, {}, joined({raw_one(request)})));
    while (answers.front().words[0] != 0) {
      std::vector<double> totals((tensors_.size() + 1) * sums_per_pass);
      for (const Message& answer : answers) {
        const std::vector<double> sums = PayloadReader(answer).last<double>(std::ssize(totals));
        for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += sums[i];
      }
      answers = client_->ask_all(message_of(Verb::totals, {}, joined({raw(totals)})));
    }
    catch_up(answers.front());
  }

  /// Waits for the other trainers, and then has the job's weights.
  dist::Job::Gathered gather(std::string_view bytes, bool finishes, Index trainers) {
    if (!engine_.averaged) send_written();
    std::vector<std::pair<Index, Message>> requests;
    for (Index server = 0; server < client_->servers(); ++server) {
      requests.emplace_back(server, message_of(Verb::gather, {finishes ? 1 : 0, engine_.averaged ? 0 : 1},
                                               server == 0 ? joined({raw(bytes)}) : Array{}));
    }
    dist::Job::Gathered gathered(static_cast<std::size_t>(trainers));
    const Message answer = client_->ask(requests, &gathered).front();
    is_behind_ = engine_.averaged;
    if (!is_behind_) catch_up(answer);
    return gathered;
  }

  void before_save() override {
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

  void before_load() override {
    engine_.parameters.for_each([](Tracked& tracked) { tracked.state = tracked.scalars = {}; });
  }

  void after_load() override {
    const Array all = Array::zeros(Cpu::memory(), DType::f64, {std::ssize(tensors_), engine_.layout.scalars});
    for (Index number = 0; number < std::ssize(tensors_); ++number) {
      const Tracked* const tracked = tensors_[number].tracked;
      if (tracked != nullptr && tracked->scalars.defined()) all.sliced(0, number, 1).overwrite(tracked->scalars);
    }
    client_->ask_all(
        message_of(Verb::store_scalars, {}, joined({raw_one(engine_.parameters.read_control()), bytes_of(all)})));
  }

  /// Lending the model other weights is no write.
  void set_averaged(bool averaged) override {
    if (averaged) {
      send_written();
      before_save();  // whose answers also show that the servers have those values
    }
    for (Shared& tensor : tensors_) tensor.version = tensor.value.storage().version();
    if (std::exchange(is_behind_, false)) catch_up(client_->ask_all(message_of(Verb::refresh)).front());
  }

 private:
  struct Shared {
    Leaf* leaf() const { return tracked != nullptr ? tracked->leaf() : nullptr; }
    bool is_written() const { return !value.storage().is_remote() && version != value.storage().version(); }

    Array value;
    Tracked* tracked;
    std::optional<std::uint64_t> version{};  ///< when it last had the servers' values
    Array sent{};                            ///< the gradient of this step
  };

  static TensorPlan plan_for(const StateEntry& entry, bool is_optimized) {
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

  /// An optimizer may have made steps, or loaded a checkpoint, before it is attached.
  void move_state(Tracked& tracked, Index number, bool leads) const {
    const Dims dims = tracked.state_dims(engine_.layout);
    tracked.remote_state = ServerArray::make(tracked.value.memory().home(), tracked.value.dtype(), dims, true);
    ServerArray::of(tracked.remote_state)->bind(client_, number);
    for (int slot = 0; leads && tracked.state.defined() && slot < dims[0]; ++slot) {
      tracked.slot_of(tracked.remote_state, slot).overwrite(tracked.slot_of(tracked.state, slot));
    }
  }

  static Array on_host(const Array& array) { return array.memory().is_host() ? array : array.copied_to(Cpu::memory()); }

  void send_slices(Verb verb, Index number, const Array& whole) const {
    const Layout& layout = client_->layout();
    const Array values = on_host(whole);
    for (const Slice& slice : layout.slices_of(number)) {
      client_->send(slice.server, message_of(verb, {layout.number_of(slice)}, client_->rows_of(values, slice)));
    }
  }

  void send_gradient(Index number, const Array& gradient) {
    tensors_[number].sent = gradient;
    send_slices(Verb::gradient, number, gradient);
  }

  void send_other_gradients() {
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

  /// A slice without a row is sent too: its update counts, and may move it.
  void send_rows(Index number, const RowGradient& merged) const {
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

  /// Batch norm's statistics, and whatever the program has loaded or assigned.
  void send_written() const {
    for (Index number = 0; number < std::ssize(tensors_); ++number) {
      if (tensors_[number].is_written()) send_slices(Verb::written, number, tensors_[number].value);
    }
  }

  void send_settings() const {
    std::vector<TensorSettings> all;
    for (const Shared& tensor : tensors_) {
      const ParameterSettings own = tensor.tracked != nullptr ? tensor.tracked->settings : ParameterSettings{};
      all.push_back({own.lr_factor, own.weight_decay, own.decay_replaced, own.excluded});
    }
    client_->send_to_all(message_of(Verb::settings, {}, joined({raw(all)})));
  }

  /// Takes the count of updates and the loss scale from an answer that has brought the weights.
  void catch_up(const Message& answer) {
    StepControl control = PayloadReader(answer).last<StepControl>(1).front();
    control.lr = engine_.lr;
    const StepControl before = engine_.parameters.read_control();
    control.weight = before.weight;  // of an open group of GradientMerge
    engine_.parameters.write_control(control);
    rescale_held_gradients(engine_, before.loss_scale);
    engine_.feed.refill(engine_.parameters, static_cast<std::int64_t>(control.updates));
    for (Shared& tensor : tensors_) tensor.version = tensor.value.storage().version();
  }

  std::shared_ptr<Client> client_;
  OptimizerEngine& engine_;
  std::vector<Shared> tensors_;
  std::unordered_map<const Leaf*, Index> numbers_;
  std::int64_t group_changes_ = 0;
  bool sends_gradients_ = false;
  bool is_behind_ = false;  ///< it has met the others while the model held averaged weights
};

}  // namespace sampan::detail::pserver
