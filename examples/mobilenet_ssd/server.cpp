// A parameter server needs only the optimizer's policies: the trainers bring the rest.
#include "common/join_job.hpp"
#include "mobilenet_ssd/policies.hpp"

#ifdef SAMPAN_EXAMPLES_PSERVER
#include <sampan/dist/pserver.hpp>
#endif

namespace ssd {

void serve([[maybe_unused]] const Flags& flags) {
#ifdef SAMPAN_EXAMPLES_PSERVER
  examples::run_server(flags, [&](const sampan::dist::ServerSettings& settings) {
    sampan::dist::serve(settings, rule_for(flags), weight_decay);
  });
#endif
}

}  // namespace ssd
