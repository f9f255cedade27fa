// The bodies of optim/engine_state.hpp.
#pragma once

#include <sampan/optim/engine_state.hpp>
#include <sampan/tensor/state_origin.hpp>

namespace sampan::detail {

inline std::string state_prefix(const Tracked& tracked) {
  return tracked.names.front().empty() ? "state." : text("state.", tracked.names.front(), ".");
}

inline std::string_view rule_name(const StateLayout& layout) {
  for (const PolicyInfo& policy : layout.policies) {
    if (policy.stage == optim::Stage::rule) return policy.name;
  }
  return {};
}

/// Calls `on_array(name, slot)` and `on_scalar(name, slot)` for all that the policies keep of `tracked`.
template <class OnArray, class OnScalar>
void for_each_kept(const Tracked& tracked, const StateLayout& layout, const OnArray& on_array,
                   const OnScalar& on_scalar) {
  for (const PolicyInfo& policy : layout.policies) {
    if (!tracked.is_seen_by(policy)) continue;
    const std::string prefix = text(state_prefix(tracked), policy.name, ".");
    int slot = policy.first_state;
    for (const std::string_view name : policy.state) on_array(text(prefix, name), slot++);
    slot = policy.first_scalar;
    for (const std::string_view name : policy.scalars) on_scalar(text(prefix, name), slot++);
  }
}

inline void save_tracked(const Tracked& tracked, const StateLayout& layout, StateWriter& writer) {
  const std::string prefix = state_prefix(tracked);
  if (tracked.merged.defined()) writer.array(prefix + "gradient_merge.sum", tracked.merged, tracked.file_axes);
  for (std::size_t piece = 0; piece < tracked.merged_rows.size(); ++piece) {
    writer.array(text(prefix, "gradient_merge.rows.", piece), tracked.merged_rows[piece].rows);
    writer.array(text(prefix, "gradient_merge.values.", piece), tracked.merged_rows[piece].values);
  }
  if (!tracked.scalars.defined()) return;
  const Array on_host = tracked.scalars.copied_to(Cpu::memory());
  const double* const scalars = on_host.data<double>();
  if (scalars[0] == 0) return;
  writer.integer(prefix + "updates", static_cast<std::int64_t>(scalars[0]));
  for_each_kept(
      tracked, layout,
      [&](const std::string& name, int slot) {
        writer.array(name, tracked.slot_of(tracked.state, slot), tracked.file_axes);
      },
      [&](const std::string& name, int slot) { writer.real(name, scalars[slot]); });
}

SAMPAN_BODY void save_engine(OptimizerEngine& engine, StateWriter& writer) {
  engine.refuse_averaged("save a checkpoint (save_weights saves the averages)");
  if (engine.exchange != nullptr) engine.exchange->before_save();
  engine.follow_writes();
  engine.has_begun = true;
  const StepControl control = engine.parameters.read_control();
  writer.text("rule", std::string(rule_name(engine.layout)));
  writer.real("lr", engine.lr);
  writer.real("stated_lr", engine.stated_rate.of_rule);
  if (engine.stated_rate.preset) writer.real("preset_lr", *engine.stated_rate.preset);
  writer.integer("steps", static_cast<std::int64_t>(control.updates));
  if (engine.scales) {
    writer.real("loss_scaler.scale", control.loss_scale);
    writer.integer("loss_scaler.good_steps", static_cast<std::int64_t>(control.good_steps));
    writer.integer("loss_scaler.bad_steps", static_cast<std::int64_t>(control.bad_steps));
  }
  if (engine.merged_calls > 0) {
    writer.integer("gradient_merge.calls", engine.merged_calls);
    writer.real("gradient_merge.weight", control.weight);
    if (engine.group_proportions.value_or(0) != 0) writer.real("gradient_merge.proportions", *engine.group_proportions);
  }
  if (engine.feed.schedule() != nullptr) engine.feed.schedule()->save_state(writer);
  engine.parameters.for_each([&](const Tracked& tracked) { save_tracked(tracked, engine.layout, writer); });
}

inline double stored_count(StateReader& reader, const std::string& name) {
  const std::int64_t count = reader.integer(name);
  if (count < 0 || count > std::int64_t{1} << 53) fail<IoError>("the optimizer's '", name, "' is ", count);
  return static_cast<double>(count);
}

/// What the saved run stated, if this program states nothing else. Files without a record are taken to agree.
inline std::optional<StatedRate> agreeing_rate(const StatedRate& own, StateReader& reader) {
  if (!reader.has("stated_lr")) return own;
  StatedRate saved{reader.real("stated_lr")};
  if (reader.has("preset_lr")) saved.preset = reader.real("preset_lr");
  if (saved.of_rule != own.of_rule || (own.preset && own.preset != saved.preset)) return std::nullopt;
  return saved;
}

/// Each trainer has gathered its own part of an open group.
inline void refuse_foreign_group(const StateOrigin& origin) {
  if (!origin.is_elsewhere()) return;
  fail<IoError>("the file holds an open GradientMerge group, which only the ", origin.saved_trainers,
                " trainers that gathered it can finish, each with its own part, but this job has ", origin.trainers,
                ". Resume with those, and save again after opt.flush(); or leave the optimizer out with "
                "io::skip(\"optimizer\")");
}

inline void load_merged(Tracked& tracked, bool group_is_open, StateReader& reader) {
  const std::string prefix = state_prefix(tracked) + "gradient_merge.";
  const Array& value = tracked.value;
  Memory& memory = value.memory().home();
  Array sum;
  std::vector<RowGradient> pieces;
  if (group_is_open && tracked.leaf() != nullptr) {
    if (reader.has(prefix + "sum")) {
      sum = Array(memory, value.dtype(), value.dims());
      reader.array(prefix + "sum", sum, tracked.file_axes);
    }
    for (int piece = 0; value.rank() == 2 && reader.has(text(prefix, "rows.", piece)); ++piece) {
      const Index count = reader.dims(text(prefix, "rows.", piece)).product();
      pieces.push_back({Array(memory, DType::i64, {count}), Array(memory, value.dtype(), {count, value.dims()[1]})});
      reader.array(text(prefix, "rows.", piece), pieces.back().rows);
      reader.array(text(prefix, "values.", piece), pieces.back().values);
    }
  }
  reader.on_commit([&tracked, sum, pieces] {
    tracked.merged = sum;
    tracked.merged_rows = pieces;
  });
}

/// State that exists is filled in place, so that a captured step goes on from it.
inline void load_tracked(Tracked& tracked, const StateLayout& layout, StateReader& reader) {
  const std::string updates = state_prefix(tracked) + "updates";
  const bool exists = tracked.scalars.defined();
  if (!reader.has(updates)) {
    if (exists) reader.on_commit([&tracked, &layout] { tracked.restart(layout); });
    return;
  }
  const bool is_remote = tracked.remote_state.defined();
  // Neither changes what the optimizer would do.
  if (exists) tracked.fit_state(layout);
  if (!exists) tracked.absent_states = tracked.unused_states(layout);
  const Array state = is_remote ? tracked.remote_state
                      : exists  ? tracked.state
                                : tracked.fresh_state(layout, tracked.absent_states);
  Memory& memory = is_remote ? Cpu::memory() : tracked.value.memory();
  const Array scalars = exists ? tracked.scalars : Array(memory, DType::f64, {layout.scalars});
  const Array stored = Array::zeros(Cpu::memory(), DType::f64, {layout.scalars});
  stored.data<double>()[0] = stored_count(reader, updates);
  bool complete = true;
  for_each_kept(
      tracked, layout,
      [&](const std::string& name, int slot) {
        complete = complete && reader.has(name);
        reader.array(name, tracked.slot_of(state, slot), tracked.file_axes);
      },
      [&](const std::string& name, int slot) {
        if (complete) stored.data<double>()[slot] = reader.real(name);  // else the list of missing arrays says more
      });
  reader.on_commit([&tracked, state, scalars, stored] {
    scalars.overwrite(stored);
    tracked.state = state;
    tracked.scalars = scalars;
  });
}

SAMPAN_BODY void load_engine(OptimizerEngine& engine, StateReader& reader) {
  engine.refuse_averaged("load a checkpoint");
  if (const std::string rule = reader.text("rule"); rule != rule_name(engine.layout)) {
    fail<IoError>("the file was saved with the rule '", rule, "', but this optimizer has '", rule_name(engine.layout),
                  "'; to start afresh from its weights, use load_weights");
  }
  StepControl control{.lr = reader.real("lr"), .updates = stored_count(reader, "steps")};
  if (engine.scales) {
    control.loss_scale = reader.real("loss_scaler.scale");
    control.good_steps = stored_count(reader, "loss_scaler.good_steps");
    control.bad_steps = stored_count(reader, "loss_scaler.bad_steps");
  }
  if (!is_finite(control.lr) || control.lr < 0 || !is_within(control.loss_scale, 1, largest_loss_scale)) {
    fail<IoError>("the optimizer's rate is ", control.lr, " and its loss scale ", control.loss_scale);
  }
  const std::optional<StatedRate> stated = agreeing_rate(engine.stated_rate, reader);
  if (!stated) control.lr = engine.stated_rate.preset.value_or(engine.stated_rate.of_rule);
  std::int64_t calls = 0;
  std::optional<double> proportions;
  if (engine.group_size > 0 && reader.has("gradient_merge.calls")) {
    refuse_foreign_group(StateOrigin::of(reader));
    calls = static_cast<std::int64_t>(stored_count(reader, "gradient_merge.calls"));
    control.weight = reader.real("gradient_merge.weight");
    if (reader.has("gradient_merge.proportions")) proportions = reader.real("gradient_merge.proportions");
  }
  if (engine.feed.schedule() != nullptr) engine.feed.schedule()->load_state(reader);
  if (engine.exchange != nullptr) engine.exchange->before_load();
  engine.parameters.for_each([&](Tracked& tracked) {
    load_merged(tracked, calls > 0, reader);
    load_tracked(tracked, engine.layout, reader);
  });
  reader.on_commit([&engine, control, stated, calls, proportions] {
    engine.stated_rate = stated.value_or(engine.stated_rate);
    engine.has_begun = true;
    engine.lr = control.lr;
    engine.merged_calls = calls;
    engine.group_proportions = proportions;
    engine.parameters.clear_gradients();
    engine.parameters.for_each([](Tracked& tracked) {
      // Weights that came neither with the state nor before it may yet come, and are then no outside write.
      const std::uint64_t version = tracked.value.storage().version();
      tracked.version = tracked.version != version ? std::optional(version) : std::nullopt;
    });
    engine.parameters.write_control(control);
    engine.feed.refill(engine.parameters, static_cast<std::int64_t>(control.updates));
    if (engine.exchange != nullptr) engine.exchange->after_load();
  });
}

}  // namespace sampan::detail
