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
                  const std::function<std::unique_ptr<Transport>(Placer)>& connect);

  Index servers() const { return servers_; }
  const Layout& layout() const { return layout_; }

  /// Waits until every server has taken or refused this trainer: one that left earlier could be taken for dead by a
  /// server that is about to refuse it, and end the job.
  void describe(std::vector<TensorPlan> plans, std::string_view policies, std::string_view model,
                const std::vector<Array>& tensors);

  /// The slice of a contiguous array in the tensor's shape.
  Array rows_of(const Array& whole, const Slice& slice) const;

  void send(Index server, Message message);
  void send_to_all(const Message& message);

  /// Sends the requests, at most one for each server, and returns the answers in their order. Slices' values that come
  /// before those are written to the model, and trainers' bytes to `gathered`.
  std::vector<Message> ask(const std::vector<std::pair<Index, Message>>& requests,
                           dist::Job::Gathered* gathered = nullptr);

  std::vector<Message> ask_all(const Message& request);

  /// The rows of a tensor, which are in rising order, on the host.
  Array fetch_rows(Index tensor, std::span<const std::int64_t> rows, DType dtype);

  /// Where the slice's rows start among the rising `rows`, and their numbers within the slice.
  static std::pair<Index, std::vector<std::int64_t>> rows_within(const Slice& slice,
                                                                 std::span<const std::int64_t> rows);

  /// Moves bytes of a tensor's slot, from `offset` on, to `into` unless that is null, and else from `from`.
  void transfer(Index tensor, std::int64_t slot, std::size_t offset, std::size_t bytes, std::byte* into,
                const std::byte* from);

  /// Tells the servers that this trainer is done or, with a `failure`, why it cannot go on.
  void close(const std::string& failure) noexcept;

 private:
  static std::string why_ended(const Event& event);
  [[noreturn]] void give_up(const std::string& failure);

  /// The model's own memory for a message of values, if that is what it is.
  Array place_for(Index server, const Message& message, std::size_t bytes, bool on_host) const;

  void take(Index server, const Message& message, dist::Job::Gathered* gathered) const;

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

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/client.ipp>
#endif
