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
inline void require_same_on_stages(StageLink& link, const std::string& lines) {
  const std::vector<std::string> all = link.all_gather(Errand::setup, lines);
  for (std::size_t stage = 1; stage < all.size(); ++stage) {
    const auto difference = first_difference(text("stage ", stage), all[stage], "stage 0", all[0]);
    if (difference) link.or_end_job([&] { fail<JobError>("MpiPipeline: ", *difference); });
  }
}

/// The ranks that have this one's stage.
inline MPI_Comm same_stage_ranks(const std::shared_ptr<StageLink>& link) {
  std::packaged_task split([parent = link->team().comm(), stage = static_cast<int>(link->stage())] {
    MPI_Comm ranks = MPI_COMM_NULL;
    mpi::check(MPI_Comm_split(parent, stage, 0, &ranks), "MPI_Comm_split");
    return ranks;
  });
  std::future<MPI_Comm> ranks = split.get_future();
  int level = 0;
  mpi::check(MPI_Query_thread(&level), "MPI_Query_thread");
  if (level < MPI_THREAD_MULTIPLE) {
    split();
    return ranks.get();
  }
  // MPI has no split that can be given up, so it runs on a thread that can be left behind.
  std::thread splitter(std::move(split));
  try {
    while (ranks.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) link->team().require_alive();
  } catch (...) {
    splitter.detach();
    throw;
  }
  splitter.join();
  return ranks.get();
}

}  // namespace detail

namespace dist {

/// MPI's ranks as pipelines of `stages` each: rank r is stage `r % stages` of pipeline `r / stages`. Several pipelines
/// train one model on different samples. `rank`, `size`, `all_gather` and `sum` count every rank; `shard` counts
/// pipelines.
class MpiPipelineJob final : public Job {
 public:
  explicit MpiPipelineJob(Index stages, const CollectiveOptions& options = {})
      : MpiPipelineJob(stages, MPI_COMM_WORLD, options) {}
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

  /// Only now do the ranks part, so that a finished job can still evaluate. If an exception ends it, it has failed.
  ~MpiPipelineJob() override {
    try {
      if (std::uncaught_exceptions() == exceptions_) {
        finish();
        link_->or_end_job([&] { link_->team().close(); });
      }
    } catch (const std::exception&) {
      // The team stays unclosed, which tells the launcher.
    }
    link_->end();
  }

  Index rank() const override { return link_->team().rank(); }
  Index size() const override { return link_->team().size(); }
  /// This rank's stage, from 0.
  Index stage() const { return link_->stage(); }

  // A pipeline's stages meet first, so that they sit the other pipelines' steps out together.

  Gathered all_gather(std::string_view bytes) override {
    const std::vector<std::string> own = link_->all_gather(detail::Errand::gather, bytes);
    Gathered all(static_cast<std::size_t>(size()));
    for (std::size_t stage = 0; stage < own.size(); ++stage) {
      Gathered by_pipeline = link_->or_end_job([&] { return peers_->all_gather(own[stage]); });
      for (std::size_t i = 0; i < by_pipeline.size(); ++i) all[i * own.size() + stage] = std::move(by_pipeline[i]);
    }
    return all;
  }

  void finish() override {
    if (std::exchange(has_finished_, true)) return;
    link_->all_gather(detail::Errand::finish, {});
    link_->or_end_job([&] { peers_->finish(); });
  }

 private:
  struct Peers : Job {
    static void hand(Job& job, detail::Attachment attachment) { (job.*&Peers::take_over)(std::move(attachment)); }
  };

  data::Shard data_place() const override { return peers_->shard(); }

  void take_over(detail::Attachment attachment) override {
    if (attachment.engine->add_other_stages)
      detail::fail<ValueError>("attach: this optimizer belongs to a job already");
    detail::require_same_on_stages(*link_, attachment.policies);
    attachment.engine->add_other_stages = [link = link_](std::span<double> sums) {
      link->add_up(detail::Errand::norms, sums);
    };
    link_->or_end_job([&] { Peers::hand(*peers_, std::move(attachment)); });
  }

  std::shared_ptr<detail::StageLink> link_;
  std::unique_ptr<Job> peers_;  ///< the ranks with this one's stage
  int exceptions_ = std::uncaught_exceptions();
  bool has_finished_ = false;

  friend detail::PipelineJobAccess;
};

}  // namespace dist
}  // namespace sampan
