// The ranks of one or several pipelines as a job.
#pragma once

#include <chrono>
#include <exception>
#include <future>
#include <memory>
#include <optional>
#include <sampan/dist/mpi.hpp>
#include <sampan/dist/pipeline/mpi_link.hpp>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace sampan {
namespace detail {

struct PipelineJobAccess {
  static const std::shared_ptr<StageLink>& link(const auto& job) { return job.link_; }
};

/// Throws a JobError with the difference unless all stages give the same lines.
void require_same_on_stages(StageLink& link, const std::string& lines);

/// The ranks that have this one's stage.
MPI_Comm same_stage_ranks(const std::shared_ptr<StageLink>& link);

}  // namespace detail

namespace dist {

/// MPI's ranks as pipelines of `stages` each: rank r is stage `r % stages` of pipeline `r / stages`. Several pipelines
/// train one model on different samples. `rank`, `size`, `all_gather` and `sum` count every rank; `shard` counts
/// pipelines. So add a pipeline's figure to a sum on one stage only.
///
/// The job ends, with a JobError on the other ranks, if a stage throws, dies or is silent for the deadline, or if
/// stages make different calls or load different samples.
class MpiPipelineJob final : public Job {
 public:
  explicit MpiPipelineJob(Index stages, const CollectiveOptions& options = {});
  template <std::same_as<MPI_Comm> Communicator>  // or `{}` would be taken for one
  MpiPipelineJob(Index stages, Communicator communicator, const CollectiveOptions& options = {})
      : link_(std::make_shared<detail::StageLink>(communicator, stages, options.deadline)) {
    if (size() == stages) {
      peers_ = std::make_unique<LocalJob>();
      return;
    }
    MPI_Comm ranks = detail::same_stage_ranks(link_);
    peers_ = std::make_unique<MpiJob>(ranks, options);
    detail::mpi::check(MPI_Comm_free(&ranks), "MPI_Comm_free");
  }

  /// Only now do the ranks part, so that a finished job can still evaluate. If it has not finished, it has failed.
  SAMPAN_DECL ~MpiPipelineJob() override;

  Index rank() const override { return link_->team().rank(); }
  Index size() const override { return link_->team().size(); }
  /// This rank's stage, from 0.
  Index stage() const { return link_->stage(); }

  // A pipeline's stages meet first, so that they sit the other pipelines' steps out together.

  SAMPAN_DECL Gathered all_gather(std::string_view bytes) override;
  SAMPAN_DECL void finish() override;

 private:
  struct Peers : Job {
    static void hand(Job& job, detail::Attachment attachment) { (job.*&Peers::take_over)(std::move(attachment)); }
  };

  data::Shard data_place() const override { return peers_->shard(); }

  SAMPAN_DECL void take_over(detail::Attachment attachment) override;

  std::shared_ptr<detail::StageLink> link_;
  std::unique_ptr<Job> peers_;  ///< the ranks with this one's stage
  int exceptions_ = std::uncaught_exceptions();
  bool has_finished_ = false;

  friend detail::PipelineJobAccess;
};

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_MPI)
#include <sampan/dist/pipeline/impl/mpi_job.ipp>
#endif
