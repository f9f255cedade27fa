// The bodies of dist/pserver/server.hpp.
#pragma once

#include <sampan/dist/pserver/server.hpp>

namespace sampan::detail::pserver {

SAMPAN_BODY Server::Server(Transport& transport, const dist::ServerSettings& settings, OptimizerEngine& engine,
                           const void* program, std::string policies)
    : transport_(transport),
      settings_(settings),
      engine_(engine),
      program_(program),
      policies_(std::move(policies) + tolerance_signature(settings.tolerate_lost_trainers)),
      trainers_(static_cast<std::size_t>(settings.trainers)) {}

SAMPAN_BODY void Server::run() {
  try {
    while (count({Phase::gone}) < settings_.trainers) {
      take(transport_.next());
      advance();
    }
    if (!any_has_left_) fail<JobError>("every trainer has been lost; the last: ", last_loss_);
  } catch (const std::exception& error) {
    transport_.close(error.what());
    throw;
  }
  transport_.close({});
}

SAMPAN_BODY std::string Server::name_of(Index rank) { return text("trainer ", rank); }

SAMPAN_BODY Index Server::count(std::initializer_list<Phase> phases) const {
  return std::ranges::count_if(trainers_, [&](const Trainer& each) { return is_in(each, phases); });
}

SAMPAN_BODY bool Server::is_in(const Trainer& trainer, std::initializer_list<Phase> phases) {
  return std::find(phases.begin(), phases.end(), trainer.phase) != phases.end();
}

SAMPAN_BODY std::vector<Index> Server::ranks_in(Phase phase) const {
  std::vector<Index> ranks;
  for (Index rank = 0; rank < settings_.trainers; ++rank) {
    if (trainers_[rank].phase == phase) ranks.push_back(rank);
  }
  return ranks;
}

SAMPAN_BODY void Server::take(Event event) {
  const Index rank = event.peer;
  const Phase phase = trainers_[rank].phase;
  if (phase == Phase::gone) {
    if (event.kind == Event::Kind::message) transport_.refuse(rank, text("the job has given up ", name_of(rank)));
  } else if (event.kind == Event::Kind::lost) {
    lose(rank, event.reason);
  } else if (event.kind == Event::Kind::left && phase != Phase::running) {
    lose(rank, text(name_of(rank), " has left ", phase == Phase::absent ? "without a model" : "in mid-step"));
  } else if (event.kind == Event::Kind::left && !trainers_[rank].has_finished) {
    lose(rank, text(name_of(rank), " has left without job.finish()"));
  } else if (event.kind == Event::Kind::left) {
    trainers_[rank] = {.phase = Phase::gone};
    any_has_left_ = true;
  } else {
    try {
      take_message(rank, std::move(event.message));
    } catch (const BadMessage& error) {
      refuse(rank, error.what());
      if (phase != Phase::absent) lose(rank, text(name_of(rank), " was dropped: ", error.what()));
    }
  }
}

SAMPAN_BODY void Server::refuse(Index rank, const std::string& reason) {
  transport_.refuse(rank, reason);
  trainers_[rank] = {};
}

SAMPAN_BODY void Server::lose(Index rank, const std::string& reason) {
  // Trainer 0 brings the first weights.
  if (!settings_.asynchronous || (rank == 0 && !has_weights_)) throw JobError(reason);
  if (!settings_.tolerate_lost_trainers) {
    fail<JobError>(reason,
                   "; to go on without a lost trainer and its share of the data, give every process "
                   "settings.tolerate_lost_trainers = true");
  }
  if (settings_.log) settings_.log(text(reason, "; the job goes on without it"));
  trainers_[rank] = {.phase = Phase::gone};
  last_loss_ = reason;
}

SAMPAN_BODY void Server::take_message(Index rank, Message message) {
  Trainer& trainer = trainers_[rank];
  const auto verb = static_cast<Verb>(message.kind);
  const Phase due = verb == Verb::describe ? Phase::absent : verb == Verb::totals ? Phase::summing : Phase::running;
  require(trainer.phase == due, message);
  switch (verb) {
    case Verb::describe:
      return take_description(rank, message);
    case Verb::gradient:
    case Verb::row_gradient:
    case Verb::written:
      return trainer.parcel.add(*store_, std::move(message));
    case Verb::settings:
      return store_->take_settings(message);
    case Verb::discard:
      return trainer.parcel.gradients.clear();
    case Verb::step:
      trainer.parcel.request = PayloadReader(message).last<StepRequest>(1).front();
      trainer.parcel.proportions = std::bit_cast<double>(message.words[0]);
      trainer.phase = Phase::stepping;
      return;
    case Verb::totals:
      return take_totals(trainer, message);
    case Verb::gather:
      trainer.phase = message.words[0] != 0 ? Phase::finishing : Phase::gathering;
      trainer.has_finished = trainer.phase == Phase::finishing;
      trainer.gather = std::move(message);
      return;
    case Verb::refresh:
      return resume(rank, true);
    case Verb::fetch_rows:
      return answer(rank, store_->fetch_rows(message));
    case Verb::download:
      return answer(rank, store_->download(message));
    case Verb::upload:
      return store_->upload(message), answer(rank, {});
    case Verb::fetch_scalars:
      return answer(rank, store_->fetch_scalars());
    case Verb::store_scalars:
      return store_->store_scalars(message), answer(rank, {});
    default:
      require(false, message);
  }
}

SAMPAN_BODY void Server::answer(Index rank, Array payload, bool needs_totals) {
  transport_.send(rank, message_of(Verb::done, {needs_totals ? 1 : 0, is_stopping_ ? 1 : 0}, std::move(payload)));
}

SAMPAN_BODY void Server::take_description(Index rank, const Message& message) {
  PayloadReader reader(message);
  std::vector<TensorPlan> plans = reader.items<TensorPlan>(message.words[0]);
  require(std::ranges::all_of(plans, &TensorPlan::is_valid), message);
  const std::string_view policies = as_text(reader.bytes(message.words[1]));
  if (const auto difference = first_difference(name_of(rank), policies, text("server ", settings_.rank), policies_)) {
    return refuse(rank, printable(*difference, 1024));
  }
  trainers_[rank].phase = Phase::described;
  trainers_[rank].model = as_text(reader.bytes(static_cast<Index>(reader.left())));
  if (rank == 0) {
    store_.emplace(engine_, Layout(std::move(plans), std::ssize(settings_.servers)), settings_.rank);
    model_ = trainers_[0].model;
  }
  for (const Index other : store_ ? ranks_in(Phase::described) : std::vector<Index>{}) {
    if (const auto difference = first_difference(name_of(other), trainers_[other].model, name_of(0), model_)) {
      refuse(other, printable(*difference, 1024));
    } else {
      trainers_[other] = {.phase = Phase::running};
      answer(other, {});
    }
  }
}

SAMPAN_BODY void Server::advance() {
  const auto any_is_busy = [&] {
    return count({Phase::absent, Phase::described, Phase::running, Phase::summing, Phase::summed}) > 0;
  };
  if (settings_.asynchronous) {
    for (const Index rank : ranks_in(Phase::stepping)) start_round({rank});
  } else if (!any_is_busy() && count({Phase::stepping}) > 0) {
    start_round(ranks_in(Phase::stepping));
  }
  for (const Index rank : ranks_in(Phase::stepped)) {
    if (!is_too_far_ahead(trainers_[rank])) resume(rank, true);
  }
  if (!any_is_busy()) end_gather(count({Phase::gathering}) > 0 ? Phase::gathering : Phase::finishing);
}

SAMPAN_BODY std::vector<Parcel> Server::take_parcels(const std::vector<Index>& ranks) {
  std::vector<Parcel> parcels;
  parcels.reserve(ranks.size());
  for (const Index rank : ranks) parcels.push_back(std::exchange(trainers_[rank].parcel, {}));
  return parcels;
}

SAMPAN_BODY void Server::start_round(const std::vector<Index>& ranks) {
  // What waiting trainers have written comes before the steps that they sit out, or it would undo those.
  for (const Phase phase : {Phase::gathering, Phase::finishing}) take_written(*store_, take_parcels(ranks_in(phase)));
  const auto round = std::make_shared<Round>(*store_, program_, take_parcels(ranks));
  for (const Index rank : ranks) trainers_[rank].round = round;
  go_on_with(round);
}

SAMPAN_BODY void Server::go_on_with(const std::shared_ptr<Round>& round) {
  const Array sums = round->needs_totals() ? round->measure() : Array{};
  if (!sums.defined()) round->apply();
  for (Index rank = 0; rank < settings_.trainers; ++rank) {
    Trainer& trainer = trainers_[rank];
    if (trainer.round != round) continue;
    trainer.phase = sums.defined() ? Phase::summing : Phase::stepped;
    if (sums.defined()) {
      answer(rank, sums, true);
    } else {
      trainer.round = nullptr;
      ++trainer.steps;
    }
  }
}

SAMPAN_BODY void Server::take_totals(Trainer& trainer, const Message& message) {
  const std::shared_ptr<Round> round = trainer.round;
  const std::vector<double> totals = PayloadReader(message).last<double>(round->sum_count());
  trainer.phase = Phase::summed;
  if (!settings_.asynchronous && count({Phase::summing}) > 0) return;
  round->take_totals(totals);
  go_on_with(round);
}

SAMPAN_BODY bool Server::is_too_far_ahead(const Trainer& trainer) const {
  return settings_.max_staleness && std::ranges::any_of(trainers_, [&](const Trainer& other) {
           return is_in(other, {Phase::running, Phase::summing, Phase::stepped}) &&
                  trainer.steps - other.steps > *settings_.max_staleness;
         });
}

SAMPAN_BODY void Server::end_gather(Phase phase) {
  const std::vector<Index> ranks = ranks_in(phase);
  if (ranks.empty()) return;
  take_written(*store_, take_parcels(ranks));
  has_weights_ = true;
  // Only here, so that all trainers hear of it in the same gather.
  is_stopping_ = settings_.should_stop && settings_.should_stop();
  for (const Index rank : ranks) {
    for (const Index from : settings_.rank == 0 && phase == Phase::gathering ? ranks : std::vector<Index>{}) {
      transport_.send(rank, message_of(Verb::gathered, {from}, trainers_[from].gather.payload));
    }
    trainers_[rank].steps = 0;
    resume(rank, trainers_[rank].gather.words[1] != 0);
  }
  for (const Index rank : ranks) trainers_[rank].gather = {};
}

SAMPAN_BODY void Server::resume(Index rank, bool sends_values) {
  Trainer& trainer = trainers_[rank];
  for (const auto& [number, held] : store_->held()) {
    if (!sends_values || store_->plan_of(held).has(TensorPlan::is_sharded)) continue;
    const std::uint64_t version = held.value.storage().version();
    if (std::exchange(trainer.known[number], version) == version) continue;
    // A synchronous job changes nothing until this trainer has spoken again.
    const Array values = settings_.asynchronous ? held.value.copied_to(Cpu::memory()) : held.value;
    transport_.send(rank, message_of(Verb::values, {number}, values));
  }
  answer(rank, joined({raw_one(engine_.parameters.read_control())}));
  trainer.phase = Phase::running;
}

}  // namespace sampan::detail::pserver
