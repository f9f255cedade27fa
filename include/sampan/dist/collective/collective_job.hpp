// A job whose ranks all hold the whole model, and agree in rounds on what to do next.
#pragma once

#include <algorithm>
#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <sampan/dist/collective/shared_optimizer.hpp>
#include <sampan/dist/job.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

/// In a round every rank states what it wants, and all draw the same conclusion: the earliest Intent is served, and
/// whoever wanted something else takes part as needed and states it again. So no rank waits for a step that another
/// will never make.
class SAMPAN_VISIBLE CollectiveJob : public dist::Job {
 public:
  /// Unless this rank has finished or is alone, it makes the other ranks' calls throw.
  SAMPAN_DECL ~CollectiveJob() override;

  Index rank() const override { return communicator_->rank(); }
  Index size() const override { return communicator_->size(); }

  SAMPAN_DECL Gathered all_gather(std::string_view bytes) override;
  SAMPAN_DECL void finish() override;

 protected:
  CollectiveJob(std::unique_ptr<Communicator> communicator, Index bucket_bytes);

  /// For constructors, before they meet the other ranks.
  static void check_bucket_bytes(Index bytes);

  SAMPAN_DECL void take_over(Attachment attachment) override;

 private:
  /// An optimizer can outlive its job.
  struct Link final : Exchange {
    Link(std::shared_ptr<CollectiveJob*> owner, Index number) : handle(std::move(owner)), subject(number) {}

    void begin_backward(const Contribution& own) override { job_of(handle).begin_backward(subject, own); }
    SAMPAN_DECL void gradient_ready(const Leaf& leaf, const Array& gradient) override;
    void update(const void* /*program*/, const Contribution& own) override { job_of(handle).step(subject, own); }
    SAMPAN_DECL void abandon_step() noexcept override;
    SAMPAN_DECL void set_averaged(bool averaged) override;

    std::shared_ptr<CollectiveJob*> handle;
    Index subject;
  };

  /// A backward pass that this rank has announced.
  struct Announced {
    Index subject;
    std::optional<bool> is_unanimous = std::nullopt;  ///< if so, every rank sends all its buckets, come what may
  };

  static CollectiveJob& job_of(const std::shared_ptr<CollectiveJob*>& handle);

  SharedOptimizer& optimizer(Index subject) { return optimizers_.at(static_cast<std::size_t>(subject)); }

  /// Outside `together`, so that it spoils only the call that it is reported by.
  void report_bad_data() const;

  /// After an exception in the midst of `body`, the ranks would no longer agree on what comes next.
  template <class Body>
  void together(const Body& body) {
    if (failure_) fail<JobError>("job: it has already failed: ", *failure_);
    if (has_finished_) fail<JobError>("job: this rank has called finish()");
    try {
      body();
    } catch (const std::exception& error) {
      failure_ = error.what();
      communicator_->abandon();
      throw;
    }
  }

  std::string signature_of(const Attachment& attachment) const;
  Statements heard();
  static const Statement& first_served(const Statements& all);

  /// Holds rounds until one serves `own`, or is a gather that a finished rank must join. Steps are made on the way.
  Statements reach(Statement own);

  static void require_agreement(const Statements& all, const Statement& served);

  /// Not part of the statement, which a waiting rank repeats at every step.
  Gathered gather_after(const Statements& all, std::string_view bytes);

  void begin_backward(Index subject, const Contribution& own);
  void gradient_ready(Index subject, const Leaf& leaf, const Array& gradient);
  bool is_unanimous(Announced& announced);

  /// Returns whether the buckets that are under way hold the leaves' gradients, weighted as `own`.
  bool end_announcement(const Contribution& own);

  void step(Index subject, const Contribution& own);

  std::unique_ptr<Communicator> communicator_;
  Index bucket_bytes_;
  std::shared_ptr<CollectiveJob*> self_ = std::make_shared<CollectiveJob*>(this);
  int exceptions_before_ = std::uncaught_exceptions();
  std::deque<SharedOptimizer> optimizers_;
  SharedBuffers buffers_;
  std::optional<Announced> announced_;
  bool is_in_backward_ = false;
  std::int64_t rounds_ = 0;
  std::int64_t norms_ = 0;  ///< that are synchronised
  std::optional<std::string> failure_;
  bool has_finished_ = false;

  friend class NormChannel;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/collective_job.ipp>
#endif
