// A server's dealings with its trainers: whom it takes, whom it waits for, and when it answers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <sampan/dist/pserver/round.hpp>
#include <sampan/dist/signature.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::pserver {

/// Each server decides alone, from the order of each trainer's messages, which is the same on all.
class Server {
 public:
  Server(Transport& transport, const dist::ServerSettings& settings, OptimizerEngine& engine, const void* program,
         std::string policies);

  /// Until every trainer has gone.
  void run();

 private:
  enum class Phase : std::uint8_t {
    absent,
    described,  ///< its model waits to be compared with trainer 0's
    running,
    stepping,
    summing,  ///< it owes the totals of a round
    summed,
    stepped,  ///< its update is made, but it may be too far ahead for an answer
    gathering,
    finishing,
    gone
  };

  struct Trainer {
    Phase phase = Phase::absent;
    std::string model{};
    Parcel parcel{};
    Message gather{};
    bool has_finished = false;
    std::shared_ptr<Round> round{};
    std::int64_t steps = 0;                  ///< since the last gather
    std::map<Index, std::uint64_t> known{};  ///< the version of each slice that it was last sent
  };

  static std::string name_of(Index rank);
  Index count(std::initializer_list<Phase> phases) const;
  static bool is_in(const Trainer& trainer, std::initializer_list<Phase> phases);
  std::vector<Index> ranks_in(Phase phase) const;
  void take(Event event);
  void refuse(Index rank, const std::string& reason);
  void lose(Index rank, const std::string& reason);
  void take_message(Index rank, Message message);
  void answer(Index rank, Array payload, bool needs_totals = false);
  void take_description(Index rank, const Message& message);

  /// Answers whoever no longer has to wait.
  void advance();

  std::vector<Parcel> take_parcels(const std::vector<Index>& ranks);
  void start_round(const std::vector<Index>& ranks);
  void go_on_with(const std::shared_ptr<Round>& round);

  /// The trainers of a round all send the same totals.
  void take_totals(Trainer& trainer, const Message& message);

  bool is_too_far_ahead(const Trainer& trainer) const;
  void end_gather(Phase phase);

  /// Lets a trainer go on, with the slices that have changed since it had them.
  void resume(Index rank, bool sends_values);

  Transport& transport_;
  const dist::ServerSettings& settings_;
  OptimizerEngine& engine_;
  const void* program_;
  std::string policies_;
  std::string model_;
  std::optional<Store> store_;
  std::vector<Trainer> trainers_;
  bool has_weights_ = false;
  bool is_stopping_ = false;
  bool any_has_left_ = false;
  std::string last_loss_;
};

}  // namespace sampan::detail::pserver

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/server.ipp>
#endif
