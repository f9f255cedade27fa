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
  ServerExchange(const std::shared_ptr<Client>& client, const Attachment& attachment, bool leads);

  void begin_backward(const Contribution& own) override { sends_gradients_ = own.weight > 0; }

  SAMPAN_DECL void gradient_ready(const Leaf& leaf, const Array& gradient) override;
  SAMPAN_DECL void abandon_step() noexcept override;
  SAMPAN_DECL void update(const void* /*program*/, const Contribution& own) override;

  /// Waits for the other trainers, and then has the job's weights.
  dist::Job::Gathered gather(std::string_view bytes, bool finishes, Index trainers);

  /// As of the last gather.
  bool is_asked_to_stop() const { return is_asked_to_stop_; }

  SAMPAN_DECL void before_save() override;
  SAMPAN_DECL void before_load() override;
  SAMPAN_DECL void after_load() override;

  /// Lending the model other weights is no write.
  SAMPAN_DECL void set_averaged(bool averaged) override;

 private:
  struct Shared {
    Leaf* leaf() const { return tracked != nullptr ? tracked->leaf() : nullptr; }
    bool is_written() const { return !value.storage().is_remote() && version != value.storage().version(); }

    Array value;
    Tracked* tracked;
    std::optional<std::uint64_t> version{};  ///< when it last had the servers' values
    Array sent{};                            ///< the gradient of this step
  };

  static TensorPlan plan_for(const StateEntry& entry, bool is_optimized);

  /// An optimizer may have made steps, or loaded a checkpoint, before it is attached.
  void move_state(Tracked& tracked, Index number, bool leads) const;

  static Array on_host(const Array& array) { return array.memory().is_host() ? array : array.copied_to(Cpu::memory()); }

  void send_slices(Verb verb, Index number, const Array& whole) const;
  void send_gradient(Index number, const Array& gradient);
  void send_other_gradients();

  /// A slice without a row is sent too: its update counts, and may move it.
  void send_rows(Index number, const RowGradient& merged) const;

  /// Batch norm's statistics, and whatever the program has loaded or assigned.
  void send_written() const;

  void send_settings() const;

  /// Takes the count of updates and the loss scale from an answer that has brought the weights.
  void catch_up(const Message& answer);

  std::shared_ptr<Client> client_;
  OptimizerEngine& engine_;
  std::vector<Shared> tensors_;
  std::unordered_map<const Leaf*, Index> numbers_;
  std::int64_t group_changes_ = 0;
  bool sends_gradients_ = false;
  bool is_asked_to_stop_ = false;
  bool is_behind_ = false;  ///< it has met the others while the model held averaged weights
};

}  // namespace sampan::detail::pserver

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/server_exchange.ipp>
#endif
