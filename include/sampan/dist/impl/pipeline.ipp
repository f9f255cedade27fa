// The bodies of dist/pipeline.hpp.
#pragma once

#include <sampan/dist/pipeline.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_stage_is_in(const Memory& memory, std::size_t stage, const std::vector<StateEntry>& entries) {
  for (const StateEntry& entry : entries) {
    const Memory& own = entry.array.memory();
    if (own.is_host() || own.is_remote() || &own == &memory) continue;
    fail<DeviceError>("Pipeline: stage ", stage, " is to run on ", memory.name(), ", but its '", entry.name, "' is on ",
                      own.name(),
                      "; make each stage under a gpu::Scope of its device, and tie no weights across devices");
  }
}

}  // namespace sampan::detail
