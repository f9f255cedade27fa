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

/// One trainer's handle on its job: a LocalJob, a ServerJob, an MpiJob or an NcclJob. Use it from one thread.
///
/// Every trainer makes the same calls of `attach`, `all_gather`, `barrier`, `sum` and `finish` in the same order. Their
/// numbers of steps can differ: one that waits in such a call sits the others' steps out, and then has their weights.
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
  template <Module M, class... Policies>
  void attach(M&& model, optim::Optimizer<Policies...>& optimizer) {
    join(detail::attachment_for(model, optimizer));
  }

  /// Gives every trainer the bytes of each.
  virtual Gathered all_gather(std::string_view bytes) = 0;
  void barrier() { all_gather({}); }
  /// Added in the order of the ranks, so all get the same bits. It throws a JobError if a trainer may have been lost.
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
