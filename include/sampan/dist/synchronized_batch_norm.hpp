// Batch norm over the batches of all ranks together.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/dist/collective/synchronized_norm.hpp>
#include <string>
#include <type_traits>

namespace sampan::dist {

/// From now on, each nn::BatchNorm of `model` takes its training statistics over the batches of all ranks that run it,
/// as one process would over the combined batch. Every rank calls it. In a LocalJob it does nothing.
///
/// It costs a message in each direction of each layer, and gradients are then sent only after backward. It needs an
/// MpiJob or an NcclJob, and does not go with Replicas or pipelines.
template <Module M>
void synchronize_batch_norm(M& model, Job& job) {
  static_assert(!std::is_const_v<M>, "the layers of a const module cannot be changed");
  if (dynamic_cast<LocalJob*>(&job) != nullptr) return;
  auto* const collective = dynamic_cast<detail::CollectiveJob*>(&job);
  if (collective == nullptr) {
    detail::fail<ValueError>(
        "synchronize_batch_norm: needs an MpiJob or an NcclJob; parameter servers and pipelines cannot do it");
  }
  detail::visit(model, [&](const std::string& /*name*/, [[maybe_unused]] auto& part) {
    if constexpr (requires { detail::NormAccess::synchronize(part, *collective); }) {
      detail::NormAccess::synchronize(part, *collective);
    }
  });
}

}  // namespace sampan::dist

#include <sampan/core/end_header.inc>
