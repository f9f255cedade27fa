// Training with parameter servers. It needs the target sampan::pserver; docs/guide/distributed.md is the manual.
#pragma once
#include <sampan/core/begin_header.inc>

#include <exception>
#include <memory>
#include <sampan/dist/environment.hpp>
#include <sampan/dist/job.hpp>
#include <sampan/dist/pserver/network.hpp>
#include <sampan/dist/pserver/serve.hpp>
#include <sampan/dist/pserver/server_exchange.hpp>
#include <string_view>
#include <utility>

namespace sampan {
namespace detail::pserver {

const dist::ServerSettings& checked_for(dist::Role role, const dist::ServerSettings& settings);

}  // namespace detail::pserver

namespace dist {

/// Is one server of a job, until all its trainers have left. It needs no model, only the policies of their optimizer.
/// Throws a JobError, which names the cause, if the job fails.
///
/// It runs on the CPU, with any list of policies; the rate, the schedule and the groups come from the trainers. A
/// trainer with another model, policies or settings, a taken rank or another protocol version is refused with the
/// difference, and the job waits for another until the deadline. A stranger or a garbled frame only has its connection
/// dropped.
template <optim::Policy... Policies>
void serve(const ServerSettings& settings, const Policies&... policies) {
  const auto transport = detail::pserver::listen_for_trainers(detail::pserver::checked_for(Role::server, settings));
  detail::pserver::serve_over<float, double>(*transport, settings, policies...);
}

/// A trainer of a job whose optimizer runs on servers. It takes one optimizer, which comes before any other call that
/// the trainers make together. Destroying it leaves the job: as a failure, unless it has finished.
///
/// A value that the program writes to a parameter or a buffer goes to the servers with the next step or joint call. If
/// several trainers write a parameter, the lowest rank's wins.
///
/// The servers draw a table that was made inside `build`, with the values that trainer 0 would have drawn. Such a
/// table:
/// - takes a uniform or normal initialiser before `attach`;
/// - can be looked up, saved and loaded from `attach` until the job is destroyed. The files are ordinary ones, and pass
///   4 MiB at a time, except that io::load_weights holds the whole table for a moment;
/// - refuses copies, `fill`, arithmetic and Dpsgd, and `opt.averaged()` unless a group excludes it from the averager.
///
/// Every trainer holds a table that was made outside `build`. Its gradient is sent by rows, but a server's changed
/// slice of it is fetched whole.
class SAMPAN_VISIBLE ServerJob final : public Job, detail::TableStore {
 public:
  explicit ServerJob(const ServerSettings& settings);
  SAMPAN_DECL ~ServerJob() override;

  Index rank() const override { return rank_; }
  Index size() const override { return size_; }
  Gathered all_gather(std::string_view bytes) override { return exchange().gather(bytes, false, size_); }
  /// Sharded tables and the optimizer's state can be read until the job is destroyed.
  SAMPAN_DECL void finish() override;
  bool is_asked_to_stop() const override { return engine_ != nullptr && exchange().is_asked_to_stop(); }

 private:
  SAMPAN_DECL void take_over(detail::Attachment attachment) override;
  detail::pserver::ServerExchange& exchange() const;

  bool tolerates_losses() const override { return tolerates_losses_; }
  detail::TableStore* table_store() override { return this; }
  SAMPAN_DECL detail::Array make_table(detail::Memory& home, DType dtype, const Dims& dims) override;

  Index rank_;
  Index size_;
  bool tolerates_losses_;
  int exceptions_ = std::uncaught_exceptions();
  bool has_finished_ = false;
  std::shared_ptr<detail::pserver::Client> client_;
  std::shared_ptr<detail::OptimizerEngine> engine_;
};

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/impl/pserver.ipp>
#endif

#include <sampan/core/end_header.inc>
