// The bodies of core/global_state.hpp.
#pragma once

#include <sampan/core/global_state.hpp>

namespace sampan::detail {

SAMPAN_BODY Context::Context() {
  for (const InstructionSet set : all_instruction_sets) {
    if (is_supported(set)) instruction_set.store(set);
  }
}

}  // namespace sampan::detail
