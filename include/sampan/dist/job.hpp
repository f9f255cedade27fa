// The trainers of one job, whatever joins them.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <sampan/data/distributed.hpp>
#include <sampan/dist/attachment.hpp>
#include <sampan/dist/job_error.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::dist {

/// One trainer's handle on its job: a LocalJob, a ServerJob, an MpiJob, an NcclJob or an MpiPipelineJob. Use it from
/// one thread.
///
/// Every trainer makes the same joint calls (`attach`, `all_gather`, `barrier`, `sum` and `finish`) in the same order.
/// Their numbers of steps can differ: the others go on stepping while a trainer waits in such a call, and it has their
/// weights when the call returns.
///
/// Each trainer's gradient counts by its loss's weight, and the policies see only the combined gradient, so all
/// trainers refuse or skip a step together. A plain scalar has the weight 1, but in `minimize(model, batch, loss_of)`
/// without GradientMerge it counts as a mean over the batch. `minimize` returns the trainer's own loss, and sends
/// gradients during backward; `backward()` with `step()` sends them afterwards. A job differs from one process in these
/// ways:
/// - After each step, batch norm's statistics and other written buffers of float or double become the trainers' mean,
///   by their numbers of samples. Other buffers become one trainer's. For a count or a maximum, use `sum` or
///   `all_gather`.
/// - The terms of a sum of losses must have weights in the same ratio on all trainers, or the step is refused, since
///   backward starts before the whole batch's weights are known.
/// - A step whose losses all have weight zero is skipped, where one process updates with a gradient of zero.
/// - If the trainers' rates, schedules or groups differ, one trainer's hold for all. A schedule counts the job's
///   updates.
/// - With Dpsgd, each trainer adds its own noise, and its epsilon covers its own samples.
///
/// A trainer that dies, is stopped or never comes is named in a JobError on the others, within the deadline. An
/// exception that destroys a job tells them at once.
class SAMPAN_VISIBLE Job {
 public:
  /// By rank. It is empty for a trainer that has finished, or whose loss the job tolerates.
  using Gathered = std::vector<std::optional<std::string>>;

  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  SAMPAN_DECL virtual ~Job();

  /// This trainer's number, from 0.
  virtual Index rank() const = 0;
  /// How many trainers there are.
  virtual Index size() const = 0;
  /// For data::Distributed. `seed` is the order's, the same on every trainer; by default rank 0's at `attach`.
  data::Shard shard(std::optional<std::uint64_t> seed = std::nullopt) const;

  /// Returns `make()`. In a ServerJob, the embedding tables that it makes exist only on the servers.
  template <std::invocable Make>
  decltype(auto) build(Make&& make) {
    const TableScope scope{std::exchange(detail::thread_context().table_store, table_store())};
    return std::forward<Make>(make)();
  }

  /// From now on the optimizer's steps are the job's, the model has rank 0's weights, and this trainer draws random
  /// numbers of its own. It throws a JobError with the difference if another trainer's model or policies are not the
  /// same. The job must outlive the optimizer's steps.
  ///
  /// A policy's settings are compared only if it is a plain struct of up to eight numbers, or derives from one. An open
  /// GradientMerge group is refused.
  ///
  /// Rank 0 draws what one process would, and a checkpoint resumes each trainer's stream. Draw what all must agree on
  /// before this call, or call manual_seed first: the trainers then draw alike again, except for dropout masks.
  template <Module M, class... Policies>
  void attach(M&& model, optim::Optimizer<Policies...>& optimizer) {
    join(detail::attachment_for(model, optimizer));
  }

  /// Gives every trainer the bytes of each.
  virtual Gathered all_gather(std::string_view bytes) = 0;
  void barrier() { all_gather({}); }
  /// Added in the order of the ranks, so all get the same bits. A trainer that has finished adds nothing, but in a job
  /// that tolerates losses any missing trainer is a JobError.
  double sum(double value);

  /// Ends this trainer's steps, and waits until all have. The model then has the job's last weights. A trainer
  /// that leaves without it fails the job.
  virtual void finish() = 0;

  /// Whether a parameter server has asked the trainers to save and finish, as of the last joint call.
  virtual bool is_asked_to_stop() const { return false; }

 protected:
  virtual void take_over(detail::Attachment attachment) = 0;
  virtual data::Shard data_place() const { return {.rank = rank(), .ranks = size()}; }
  virtual detail::TableStore* table_store() { return nullptr; }
  virtual bool tolerates_losses() const { return false; }

 private:
  struct TableScope {
    detail::TableStore* previous;
    ~TableScope();
  };

  void join(detail::Attachment attachment);

  void agree_on_seed();

  detail::JobSeeds seeds_;
  bool marks_thread_ = false;
};

/// A job of one process, so that a program needs no second loop for that.
class LocalJob final : public Job {
 public:
  Index rank() const override { return 0; }
  Index size() const override { return 1; }
  Gathered all_gather(std::string_view bytes) override { return {std::string(bytes)}; }
  void finish() override {}

 private:
  void take_over(detail::Attachment /*attachment*/) override {}
};

}  // namespace sampan::dist

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/job.ipp>
#endif
