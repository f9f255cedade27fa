// The bodies of dist/pipeline/mpi_job.hpp.
#pragma once

#include <sampan/dist/pipeline/mpi_job.hpp>

namespace sampan::detail {

SAMPAN_BODY void require_same_on_stages(StageLink& link, const std::string& lines) {
  const std::vector<std::string> all = link.all_gather(Errand::setup, lines);
  for (std::size_t stage = 1; stage < all.size(); ++stage) {
    const auto difference = first_difference(text("stage ", stage), all[stage], "stage 0", all[0]);
    if (difference) link.or_end_job([&] { fail<JobError>("MpiPipeline: ", *difference); });
  }
}

SAMPAN_BODY MPI_Comm same_stage_ranks(const std::shared_ptr<StageLink>& link) {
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

}  // namespace sampan::detail

namespace sampan::dist {

SAMPAN_BODY MpiPipelineJob::MpiPipelineJob(Index stages, const CollectiveOptions& options)
    : MpiPipelineJob(stages, MPI_COMM_WORLD, options) {}

SAMPAN_BODY MpiPipelineJob::~MpiPipelineJob() {
  try {
    if (std::uncaught_exceptions() == exceptions_ && (has_finished_ || size() == 1)) {
      finish();
      link_->or_end_job([&] { link_->team().close(); });
    }
  } catch (const std::exception&) {
    // The team stays unclosed, which tells the launcher.
  }
  link_->end();
}

SAMPAN_BODY dist::Job::Gathered MpiPipelineJob::all_gather(std::string_view bytes) {
  const std::vector<std::string> own = link_->all_gather(detail::Errand::gather, bytes);
  Gathered all(static_cast<std::size_t>(size()));
  for (std::size_t stage = 0; stage < own.size(); ++stage) {
    Gathered by_pipeline = link_->or_end_job([&] { return peers_->all_gather(own[stage]); });
    for (std::size_t i = 0; i < by_pipeline.size(); ++i) all[i * own.size() + stage] = std::move(by_pipeline[i]);
  }
  return all;
}

SAMPAN_BODY void MpiPipelineJob::finish() {
  if (std::exchange(has_finished_, true)) return;
  link_->all_gather(detail::Errand::finish, {});
  link_->or_end_job([&] { peers_->finish(); });
}

SAMPAN_BODY void MpiPipelineJob::take_over(detail::Attachment attachment) {
  if (attachment.engine->add_other_stages) detail::fail<ValueError>("attach: this optimizer belongs to a job already");
  detail::require_same_on_stages(*link_, attachment.policies);
  attachment.engine->add_other_stages = [link = link_](std::span<double> sums) {
    link->add_up(detail::Errand::norms, sums);
  };
  link_->or_end_job([&] { Peers::hand(*peers_, std::move(attachment)); });
}

}  // namespace sampan::dist
