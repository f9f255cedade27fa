// A parameter server needs only the optimizer's rule: the trainers bring the rest.
#include <sampan/models/simnet/anyq_config.hpp>
#include <variant>

#include "common/join_job.hpp"
#include "simnet/flags.hpp"

#ifdef SAMPAN_EXAMPLES_PSERVER
#include <sampan/dist/pserver.hpp>
#endif

namespace simnet {

void serve([[maybe_unused]] const Flags& flags, [[maybe_unused]] const sampan::models::AnyQConfig& config) {
#ifdef SAMPAN_EXAMPLES_PSERVER
  examples::run_server(flags, [&](const sampan::dist::ServerSettings& settings) {
    std::visit([&](const auto& rule) { sampan::dist::serve(settings, rule); }, config.optimizer);
  });
#endif
}

}  // namespace simnet
