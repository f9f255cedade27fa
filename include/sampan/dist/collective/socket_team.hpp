// The hosts' side of an NCCL job: NCCL itself cannot share its id, carry heartbeats or say which rank is missing.
#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <sampan/dist/collective/socket_link.hpp>
#include <sampan/dist/environment.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Every rank is connected to rank 0, which passes on their messages and their failures. It listens only until all
/// have come. The members are those of a Communicator.
class SocketTeam {
 public:
  /// `on_failure` is called once, from the heartbeats' thread.
  SocketTeam(const dist::Ranks& ranks, std::chrono::milliseconds deadline, std::function<void()> on_failure = {},
             const std::function<void(std::string_view)>& log = {});
  SocketTeam(const SocketTeam&) = delete;
  SocketTeam& operator=(const SocketTeam&) = delete;
  ~SocketTeam() { abandon(); }

  Index rank() const { return static_cast<Index>(rank_); }
  Index size() const { return std::ssize(peers_); }

  void start_gather(std::string bytes);
  bool has_gathered();
  std::vector<std::string> gathered();
  void require_alive();
  void close();
  void abandon() noexcept;

 private:
  /// A greeting's kind spells "SampanC1", whose digit is the version.
  enum Kind : std::uint64_t { alive, part, closed, failed, greeting = 0x31436e61706d6153 };
  using Greeting = std::array<std::uint64_t, 2>;  ///< rank and size

  struct Peer {
    SocketLink link;
    std::deque<std::string> parts;  ///< on rank 0, those that it has not passed on
    bool has_closed = false;
  };

  static const dist::Ranks& checked(const dist::Ranks& ranks);
  void join(const dist::Endpoint& master, std::chrono::milliseconds deadline);

  void admit_all(const dist::Endpoint& master, std::chrono::milliseconds deadline,
                 const std::function<void(std::string_view)>& log);

  /// Takes the link if it has greeted. If it has said anything else, closes it and returns false.
  bool admit(SocketLink& link);

  void tell_all(Kind kind, std::string_view bytes = {});
  bool is_flushed() const;
  void note_failure(std::string reason);
  void read_from(std::size_t rank);
  void look();
  void beat_until_stopped();

  std::size_t rank_;
  std::mutex mutex_;  ///< guards the rest while `heart_` runs
  std::condition_variable wake_;
  std::vector<Peer> peers_;
  Pulses pulses_;
  std::function<void()> on_failure_;
  std::vector<std::string> results_;
  std::string failure_;
  bool has_closed_ = false;
  bool is_stopped_ = false;
  std::thread heart_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/socket_team.ipp>
#endif
