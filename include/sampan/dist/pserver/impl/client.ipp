// The bodies of dist/pserver/client.hpp.
#pragma once

#include <sampan/dist/pserver/client.hpp>

namespace sampan::detail::pserver {

SAMPAN_BODY Client::Client(const dist::ServerSettings& settings,
                           const std::function<std::unique_ptr<Transport>(Placer)>& connect)
    : servers_(std::ssize(settings.servers)),
      trainers_(settings.trainers),
      transport_(connect([this](Index server, const Message& message, std::size_t bytes) {
        return is_waiting_ ? place_for(server, message, bytes, true) : Array{};
      })) {}

SAMPAN_BODY void Client::describe(std::vector<TensorPlan> plans, std::string_view policies, std::string_view model,
                                  const std::vector<Array>& tensors) {
  send_to_all(message_of(Verb::describe, {std::ssize(plans), std::ssize(policies)},
                         joined({raw(plans), raw(policies), raw(model)})));
  layout_ = Layout(std::move(plans), servers_);
  for (const Slice& slice : layout_.slices()) {
    const bool is_sharded = layout_.plans()[slice.tensor].has(TensorPlan::is_sharded);
    slices_.push_back(is_sharded ? Array{} : rows_of(tensors[slice.tensor], slice));
  }
  std::vector<bool> has_answered(static_cast<std::size_t>(servers_));
  std::string refusal;
  while (std::ranges::count(has_answered, false) > 0) {
    const Event event = transport_->next();
    has_answered[event.peer] = true;
    if (event.kind != Event::Kind::message && refusal.empty()) refusal = why_ended(event);
  }
  if (!refusal.empty()) give_up(refusal);
}

SAMPAN_BODY Array Client::rows_of(const Array& whole, const Slice& slice) const {
  const Index width = layout_.plans()[slice.tensor].width;
  return whole.view({slice.rows * width}, {1}, slice.first_row * width);
}

SAMPAN_BODY void Client::send(Index server, Message message) {
  if (!failure_.empty()) throw JobError(failure_);
  try {
    transport_->send(server, std::move(message));
  } catch (const Error& error) {
    give_up(error.what());
  }
}

SAMPAN_BODY void Client::send_to_all(const Message& message) {
  for (Index server = 0; server < servers_; ++server) send(server, message);
}

SAMPAN_BODY std::vector<Message> Client::ask(const std::vector<std::pair<Index, Message>>& requests,
                                             dist::Job::Gathered* gathered) {
  const std::lock_guard lock(mutex_);
  std::vector<Index> places(static_cast<std::size_t>(servers_), -1);
  std::vector<Message> answers(requests.size());
  is_waiting_ = true;
  for (Index i = 0; i < std::ssize(requests); ++i) {
    places[requests[i].first] = i;
    send(requests[i].first, requests[i].second);
  }
  try {
    for (std::size_t left = requests.size(); left > 0;) {
      Event event = transport_->next();
      if (event.kind != Event::Kind::message) throw JobError(why_ended(event));
      require(places[event.peer] >= 0, event.message);
      if (static_cast<Verb>(event.message.kind) != Verb::done) {
        take(event.peer, event.message, gathered);
        continue;
      }
      answers[std::exchange(places[event.peer], -1)] = std::move(event.message);
      --left;
    }
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  is_waiting_ = false;
  return answers;
}

SAMPAN_BODY std::vector<Message> Client::ask_all(const Message& request) {
  std::vector<std::pair<Index, Message>> requests;
  for (Index server = 0; server < servers_; ++server) requests.emplace_back(server, request);
  return ask(requests);
}

SAMPAN_BODY Array Client::fetch_rows(Index tensor, std::span<const std::int64_t> rows, DType dtype) {
  const TensorPlan& plan = layout_.plans()[tensor];
  std::vector<std::pair<Index, Message>> requests;
  std::vector<Index> counts;
  for (const Slice& slice : layout_.slices_of(tensor)) {
    const std::vector<std::int64_t> own = rows_within(slice, rows).second;
    if (own.empty()) continue;
    requests.emplace_back(slice.server, message_of(Verb::fetch_rows, {layout_.number_of(slice)}, joined({raw(own)})));
    counts.push_back(std::ssize(own));
  }
  Array found(Cpu::memory(), dtype, {std::ssize(rows), plan.width});
  std::byte* next = found.data<std::byte>();
  const std::vector<Message> answers = ask(requests);
  for (std::size_t i = 0; i < answers.size(); ++i) {
    next = std::ranges::copy(PayloadReader(answers[i]).bytes(counts[i] * plan.row_bytes()), next).out;
  }
  return found;
}

SAMPAN_BODY std::pair<Index, std::vector<std::int64_t>> Client::rows_within(const Slice& slice,
                                                                            std::span<const std::int64_t> rows) {
  const auto first = std::ranges::lower_bound(rows, slice.first_row);
  std::vector<std::int64_t> own(first, std::ranges::lower_bound(rows, slice.first_row + slice.rows));
  for (std::int64_t& row : own) row -= slice.first_row;
  return {first - rows.begin(), std::move(own)};
}

SAMPAN_BODY void Client::transfer(Index tensor, std::int64_t slot, std::size_t offset, std::size_t bytes,
                                  std::byte* into, const std::byte* from) {
  for (const Slice& slice : layout_.slices_of(tensor)) {
    const auto start = static_cast<std::size_t>(slice.first_row * layout_.plans()[tensor].row_bytes());
    const std::size_t end = std::min(offset + bytes, start + layout_.bytes_of(slice));
    for (std::size_t at = std::max(offset, start); at < end; at += transfer_bytes) {
      const std::uint64_t count = std::min(transfer_bytes, end - at);
      const std::array<std::int64_t, 3> words{layout_.number_of(slice), slot, static_cast<std::int64_t>(at - start)};
      const Message request = into != nullptr
                                  ? message_of(Verb::download, words, joined({raw_one(count)}))
                                  : message_of(Verb::upload, words, joined({{from + (at - offset), count}}));
      const Message answer = ask({{slice.server, request}}).front();
      if (into == nullptr) continue;
      std::ranges::copy(PayloadReader(answer).bytes(static_cast<Index>(count)), into + (at - offset));
    }
  }
}

SAMPAN_BODY void Client::close(const std::string& failure) noexcept {
  if (!failure_.empty()) return;
  is_waiting_ = false;
  transport_->close(failure);
  failure_ = failure.empty() ? "this trainer's job has ended, and its servers are out of reach" : failure;
}

SAMPAN_BODY std::string Client::why_ended(const Event& event) {
  return event.kind == Event::Kind::lost ? event.reason : text("server ", event.peer, " has left the job");
}

SAMPAN_BODY void Client::give_up(const std::string& failure) {
  close(failure);
  throw JobError(failure_);
}

SAMPAN_BODY Array Client::place_for(Index server, const Message& message, std::size_t bytes, bool on_host) const {
  const Index number = message.words[0];
  if (static_cast<Verb>(message.kind) != Verb::values || number < 0 || number >= std::ssize(slices_)) return {};
  const Array& place = slices_[number];
  const bool fits = place.defined() && place.bytes() == bytes && layout_.slices()[number].server == server;
  return fits && (!on_host || place.memory().is_host()) ? place : Array{};
}

SAMPAN_BODY void Client::take(Index server, const Message& message, dist::Job::Gathered* gathered) const {
  const std::span<const std::byte> bytes = bytes_of(message.payload);
  if (static_cast<Verb>(message.kind) == Verb::gathered) {
    require(gathered != nullptr && message.words[0] >= 0 && message.words[0] < trainers_, message);
    (*gathered)[message.words[0]] = as_text(bytes);
    return;
  }
  const Array place = place_for(server, message, bytes.size(), false);
  require(place.defined(), message);
  if (!place.shares_storage(message.payload)) place.memory().upload(place.address(), bytes.data(), bytes.size());
  place.mark_changed();
}

}  // namespace sampan::detail::pserver
