// A trainer's requests to its servers, and their answers.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <sampan/dist/job.hpp>
#include <sampan/dist/pserver/layout.hpp>
#include <sampan/dist/pserver/messages.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::pserver {

/// After its first failure, every call throws that again.
class Client {
 public:
  explicit Client(const dist::ServerSettings& settings,
                  const std::function<std::unique_ptr<Transport>(Placer)>& connect)
      : servers_(std::ssize(settings.servers)),
        trainers_(settings.trainers),
        transport_(connect([this](Index server, const Message& message, std::size_t bytes) {
          return is_waiting_ ? place_for(server, message, bytes, true) : Array{};
        })) {}

  Index servers() const { return servers_; }
  const Layout& layout() const { return layout_; }

  /// Waits until every server has taken or refused this trainer: one that left earlier could be taken for dead by a
  /// server that is about to refuse it, and end the job.
  void describe(std::vector<TensorPlan> plans, std::string_view policies, std::string_view model,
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

  /// The slice of a contiguous array in the tensor's shape.
  Array rows_of(const Array& whole, const Slice& slice) const {
    const Index width = layout_.plans()[slice.tensor].width;
    return whole.view({slice.rows * width}, {1}, slice.first_row * width);
  }

  void send(Index server, Message message) {
    if (!failure_.empty()) throw JobError(failure_);
    try {
      transport_->send(server, std::move(message));
    } catch (const Error& error) {
      give_up(error.what());
    }
  }
  void send_to_all(const Message& message) {
    for (Index server = 0; server < servers_; ++server) send(server, message);
  }

  /// Sends the requests, at most one for each server, and returns the answers in their order. Slices' values that come
  /// before those are written to the model, and trainers' bytes to `gathered`.
  std::vector<Message> ask(const std::vector<std::pair<Index, Message>>& requests,
                           dist::Job::Gathered* gathered = nullptr) {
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

  std::vector<Message> ask_all(const Message& request) {
    std::vector<std::pair<Index, Message>> requests;
    for (Index server = 0; server < servers_; ++server) requests.emplace_back(server, request);
    return ask(requests);
  }

  /// The rows of a tensor, which are in rising order, on the host.
  Array fetch_rows(Index tensor, std::span<const std::int64_t> rows, DType dtype) {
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

  /// Where the slice's rows start among the rising `rows`, and their numbers within the slice.
  static std::pair<Index, std::vector<std::int64_t>> rows_within(const Slice& slice,
                                                                 std::span<const std::int64_t> rows) {
    const auto first = std::ranges::lower_bound(rows, slice.first_row);
    std::vector<std::int64_t> own(first, std::ranges::lower_bound(rows, slice.first_row + slice.rows));
    for (std::int64_t& row : own) row -= slice.first_row;
    return {first - rows.begin(), std::move(own)};
  }

  /// Moves bytes of a tensor's slot, from `offset` on, to `into` unless that is null, and else from `from`.
  void transfer(Index tensor, std::int64_t slot, std::size_t offset, std::size_t bytes, std::byte* into,
                const std::byte* from) {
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

  /// Tells the servers that this trainer is done or, with a `failure`, why it cannot go on.
  void close(const std::string& failure) noexcept {
    if (!failure_.empty()) return;
    is_waiting_ = false;
    transport_->close(failure);
    failure_ = failure.empty() ? "this trainer's job has ended, and its servers are out of reach" : failure;
  }

 private:
  static std::string why_ended(const Event& event) {
    return event.kind == Event::Kind::lost ? event.reason : text("server ", event.peer, " has left the job");
  }

  [[noreturn]] void give_up(const std::string& failure) {
    close(failure);
    throw JobError(failure_);
  }

  /// The model's own memory for a message of values, if that is what it is.
  Array place_for(Index server, const Message& message, std::size_t bytes, bool on_host) const {
    const Index number = message.words[0];
    if (static_cast<Verb>(message.kind) != Verb::values || number < 0 || number >= std::ssize(slices_)) return {};
    const Array& place = slices_[number];
    const bool fits = place.defined() && place.bytes() == bytes && layout_.slices()[number].server == server;
    return fits && (!on_host || place.memory().is_host()) ? place : Array{};
  }

  void take(Index server, const Message& message, dist::Job::Gathered* gathered) const {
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

  Index servers_;
  Index trainers_;
  Layout layout_;
  std::vector<Array> slices_;  ///< in the model; absent for a sharded table's
  /// Only then may the transport's thread read the layout, and write to the model.
  std::atomic<bool> is_waiting_ = false;
  std::mutex mutex_;  ///< replicas fetch rows from several threads
  std::string failure_;
  std::unique_ptr<Transport> transport_;
};

}  // namespace sampan::detail::pserver
