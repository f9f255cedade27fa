// The bodies of dist/pserver.hpp.
#pragma once

#include <sampan/dist/pserver.hpp>

namespace sampan::detail::pserver {

SAMPAN_BODY const dist::ServerSettings& checked_for(dist::Role role, const dist::ServerSettings& settings) {
  settings.validate();
  if (settings.role == role) return settings;
  fail<ValueError>(role == dist::Role::server ? "serve: this process is a trainer, so make a dist::ServerJob"
                                              : "ServerJob: this process is a server, so call dist::serve");
}

}  // namespace sampan::detail::pserver

namespace sampan::dist {

SAMPAN_BODY ServerJob::ServerJob(const ServerSettings& settings)
    : rank_(detail::pserver::checked_for(Role::trainer, settings).rank),
      size_(settings.trainers),
      tolerates_losses_(settings.tolerate_lost_trainers),
      client_(std::make_shared<detail::pserver::Client>(settings, [&](detail::pserver::Placer placer) {
        return detail::pserver::connect_to_servers(settings, std::move(placer));
      })) {}

SAMPAN_BODY ServerJob::~ServerJob() {
  const bool is_unwinding = std::uncaught_exceptions() > exceptions_;
  client_->close(has_finished_ ? "" : is_unwinding ? "it has met an error" : "it has left without job.finish()");
}

SAMPAN_BODY void ServerJob::finish() {
  if (has_finished_) return;
  exchange().gather({}, true, size_);
  has_finished_ = true;
}

SAMPAN_BODY void ServerJob::take_over(detail::Attachment attachment) {
  if (engine_ != nullptr) detail::fail<ValueError>("attach: a ServerJob takes one optimizer, and has one already");
  attachment.policies += detail::pserver::tolerance_signature(tolerates_losses_);
  attachment.engine->exchange = std::make_shared<detail::pserver::ServerExchange>(client_, attachment, rank_ == 0);
  engine_ = std::move(attachment.engine);
  barrier();
}

SAMPAN_BODY detail::pserver::ServerExchange& ServerJob::exchange() const {
  if (engine_ == nullptr) detail::fail<ValueError>("ServerJob: call attach first, by which the servers know it");
  return static_cast<detail::pserver::ServerExchange&>(*engine_->exchange);
}

SAMPAN_BODY detail::Array ServerJob::make_table(detail::Memory& home, DType dtype, const Dims& dims) {
  return detail::pserver::ServerArray::make(home, dtype, dims, false);
}

}  // namespace sampan::dist
