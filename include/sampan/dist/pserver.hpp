// Training with parameter servers. It needs the target sampan::pserver; docs/parameter-servers.md is the manual.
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
template <optim::Policy... Policies>
void serve(const ServerSettings& settings, const Policies&... policies) {
  const auto transport = detail::pserver::listen_for_trainers(detail::pserver::checked_for(Role::server, settings));
  detail::pserver::serve_over<float, double>(*transport, settings, policies...);
}

/// A trainer of a job whose optimizer runs on servers. It takes one optimizer, which comes before any other call that
/// the trainers make together. Destroying it leaves the job: as a failure, unless it has finished.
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
