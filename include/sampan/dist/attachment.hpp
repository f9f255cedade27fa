// A model and its optimizer without their static types, as a job takes them over.
#pragma once

#include <algorithm>
#include <memory>
#include <sampan/dist/signature.hpp>
#include <sampan/optim/optimizer.hpp>
#include <sampan/tensor/state.hpp>
#include <string>
#include <type_traits>
#include <vector>

namespace sampan::detail {

struct Attachment {
  /// The job sets its `exchange`, which must therefore not own it.
  std::shared_ptr<OptimizerEngine> engine;
  /// The model's parameters and buffers in the order of their listing; a tied one is there once.
  std::vector<StateEntry> entries;
  std::string policies;  ///< the optimizer's signature
  /// A copy of the optimizer's, for steps that are sat out: the optimizer itself may have moved, or be gone.
  std::shared_ptr<const void> program{};
};

Attachment checked_attachment(Attachment attachment);

template <Module M, class... Policies>
Attachment attachment_for(const M& model, optim::Optimizer<Policies...>& optimizer) {
  const std::shared_ptr<OptimizerEngine>& engine = OptimizerAccess::engine(optimizer);
  const auto& program = OptimizerAccess::program(optimizer);
  return checked_attachment({engine, collect_state(model), optimizer_signature(program, *engine),
                             std::make_shared<std::remove_cvref_t<decltype(program)>>(program)});
}

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/attachment.ipp>
#endif
