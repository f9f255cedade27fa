// Gradients that a trainer holds while the others' steps change the loss scale.
#pragma once

#include <sampan/optim/engine.hpp>
#include <span>
#include <vector>

namespace sampan::detail {

/// Gives the gradients that wait for a step, those of an open GradientMerge group too, the present loss scale. That is
/// seldom needed, so it goes through the host.
void rescale_held_gradients(OptimizerEngine& engine, double earlier_scale);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/held_gradients.ipp>
#endif
