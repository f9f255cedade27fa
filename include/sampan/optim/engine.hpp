// An optimizer without its static type: it runs the passes of a step over all shelves.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <sampan/optim/exchange.hpp>
#include <sampan/optim/parameter_set.hpp>
#include <sampan/optim/schedule_feed.hpp>
#include <span>
#include <utility>
#include <vector>

namespace sampan::detail {

/// The rate that a program starts its run with. A checkpoint's rate is for a program that states the same.
struct StatedRate {
  double of_rule = 0;
  std::optional<double> preset{};  ///< by set_lr, before the first step, save or load
};

class OptimizerEngine : public std::enable_shared_from_this<OptimizerEngine> {
 public:
  static std::shared_ptr<OptimizerEngine> make();
  void require_parameters() const;

  /// Whether `leaf` is one of the parameters. Throws if it is a parameter that nothing would train.
  bool trains(const Leaf& leaf) const;
  [[noreturn]] static void report_unreached();

  /// Adds to the gradients of the parameters. With `may_overlap`, an exchange sees each as soon as it is finished.
  void backward(const Value& loss, Array root_gradient, const Array& loss_weight, BackwardOptions options,
                bool may_overlap) const;
  /// Gives its weight to each gradient that has none yet.
  void note_loss_weight(const Array& weight) const;

  /// Has the next step check this loss, of which the gradients have just been taken.
  void note_loss(const Array& loss) const;
  /// Whether a step that is not finite is skipped, rather than an error.
  bool skips() const { return max_skips > 0; }

  /// A step with the gradients that the user's own backward passes have left.
  void step(const void* program);
  /// Merges them, or updates with them.
  void consume_gradients(const void* program);
  /// After a failure, leaves neither gradients nor an open exchange.
  void abandon_step() const;
  void refuse_earlier_gradients(const char* operation) const;

  /// Throws unless a step can be made now.
  void begin_step();

  void refuse_averaged(const char* action) const;

  /// See Tracked::follow_write.
  void follow_writes();
  /// Takes the parameters' present values for the optimizer's own work.
  void accept_writes();

  /// Updates the parameters that have gradients, and consumes those.
  void update(const void* program);

  /// For an exchange, before a step's only backward pass.
  void announce_backward(const Array& loss_weight) const;

  /// An update without the exchange. If it is not finite, it is `update` that throws, once the exchange is complete.
  void update_here(const void* program);

  // The parts of an update, for those who must share the sums between them.

  void choose_targets();

  /// StepTables::sums for each shelf.
  std::vector<Array> zero_sums() const;

  void measure(const void* program, int pass, const std::vector<Array>& sums);
  void apply(const void* program, const std::vector<Array>& sums);
  StepTables tables_of(std::size_t position, const std::vector<Array>& sums) const;

  /// For an exchange whose update is made elsewhere: the whole job's sums of one pass, in the order of the passes. They
  /// have a row for each of `targets`, which are null where this optimizer has no part, and then the totals.
  void judge_sums(std::span<double> sums, const std::vector<const Tracked*>& targets);

  /// `loss_weight` is as in Leaf; absent, it stands for 1. It waits for a GPU.
  Contribution contribution(const Array& loss_weight) const;

  /// Takes the gradients into the open group, and updates if that fills it.
  void merge(const void* program);

  void close_group(const void* program);

  /// The loss scale, as a double in `memory`.
  Array loss_scale_in(Memory& memory) const;

  ParameterSet parameters;
  StateLayout layout{};
  ScheduleFeed feed;
  Scaling scaling;
  double max_skips = 0;             ///< as in StepTables
  bool checks_squares = false;      ///< as in StepTables
  std::array<double, 2> privacy{};  ///< Dpsgd's max_norm and noise_multiplier, for a job to compare
  double lr = 0;
  StatedRate stated_rate;
  bool has_begun = false;  ///< a step, a save or a load has been made
  bool scales = false;
  std::int64_t group_size = 0;  ///< zero unless gradients are merged
  std::int64_t merged_calls = 0;
  std::optional<double> group_proportions;  ///< of the open group: see proportions_of
  std::int64_t group_changes = 0;
  bool averaged = false;
  bool allows_unowned = false;
  std::shared_ptr<Exchange> exchange;  ///< set by a job
  /// Set by a pipeline whose other stages have their own optimizers: it adds theirs to the totals of a reading pass.
  std::function<void(std::span<double>)> add_other_stages;
  Index batch_samples = -1;  ///< while a step is made of a batch

 private:
  /// Also keeps alive all the memory that the captured step uses.
  struct ReplayedStep final : Replayable {
    SAMPAN_DECL void check() const override;
    SAMPAN_DECL void replay() const override;

    std::shared_ptr<OptimizerEngine> engine;
    std::int64_t group_changes = 0;
    bool updates = false;
  };

  void check_owned(const Leaf& leaf) const;
  static void refuse_captured_exchange();
  [[noreturn]] static void report_split_group();
  void note_for_replay(bool updates);
  void gather_targets(Shelf& shelf) const;
  Array first_loss_weight() const;
  /// Refuses a sum of losses that cannot join the open group. Only for such a sum does it wait for a GPU.
  void note_proportions(const Array& weights);

  /// Whether the host sees a step's sums. Otherwise all parameters are on one GPU, which reports a bad step itself.
  bool judges_on_host() const;
  /// Notes the refusal, if the step has one. It waits for a GPU.
  void judge(const std::vector<Array>& sums);
  /// Of those that the leaves list, the first that is not finite; otherwise 0. It waits for a GPU.
  double bad_loss() const;
  /// Leaves a loss that is not finite in each shelf's weight, unless `weight` is there and is zero.
  void mark_bad_losses(const std::vector<Array>& losses, const Array& weight) const;
  /// The losses behind the present gradients, without those that are already known to be finite.
  std::vector<Array> doubtful_losses() const;
  /// Keeps a call that is not finite out of the open group, where that needs no wait and concerns no other process.
  void refuse_bad_call();
  void update_in_job(const void* program);

  /// Through the host, so a model on several devices waits for them here.
  void share_totals(int pass, const std::vector<Array>& sums) const;

  friend class OwnWrites;

  std::optional<Refusal> refusal_;  ///< of the step that is being made
  AnyReal gpu_loss_;                ///< that step's StepTables::loss
  int own_writes_ = 0;              ///< how many OwnWrites live
  bool group_is_captured_ = false;
  std::uint64_t seen_backward_calls_ = backward_calls().load();
};

/// While one lives, writes to the parameters are no news to the optimizer: they are undone again, or change nothing.
class OwnWrites {
 public:
  explicit OwnWrites(OptimizerEngine& engine);
  OwnWrites(const OwnWrites&) = delete;
  OwnWrites& operator=(const OwnWrites&) = delete;
  ~OwnWrites();

 private:
  OptimizerEngine& engine_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/engine.ipp>
#endif
