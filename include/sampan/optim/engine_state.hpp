// What a checkpoint holds of an optimizer. docs/reference/formats.md lists the names, which must never change.
#pragma once

#include <cstdint>
#include <sampan/optim/engine.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

void save_engine(OptimizerEngine& engine, StateWriter& writer);
void load_engine(OptimizerEngine& engine, StateReader& reader);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/engine_state.ipp>
#endif
