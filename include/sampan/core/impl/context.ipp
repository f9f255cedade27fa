// The bodies of core/context.hpp.
#pragma once

#include <sampan/core/context.hpp>

namespace sampan {

SAMPAN_BODY void set_num_threads(int threads) {
  if (threads < 1 || threads > 1024) detail::fail<ValueError>("set_num_threads: needs 1 to 1024, but got ", threads);
  detail::context().pool.resize(threads);
}

SAMPAN_BODY void set_instruction_set(InstructionSet set) {
  if (!is_supported(set)) detail::fail<DeviceError>("set_instruction_set: this machine cannot run ", name_of(set));
  detail::context().instruction_set.store(set, std::memory_order_relaxed);
}

}  // namespace sampan
