// What the processor offers this process: vector instructions and cores.
#pragma once

#include <array>
#include <cstdint>
#include <sampan/core/config.hpp>
#include <sampan/core/os/cores.hpp>
#include <string_view>

namespace sampan {

/// The vector instructions that CPU kernels can use. `baseline` is SSE2 on x86-64.
enum class InstructionSet : std::uint8_t { baseline, neon, avx2, avx512 };

/// Every InstructionSet, whether or not this machine has it.
inline constexpr std::array all_instruction_sets{InstructionSet::baseline, InstructionSet::neon, InstructionSet::avx2,
                                                 InstructionSet::avx512};

/// Its name in messages.
constexpr std::string_view name_of(InstructionSet set) {
  constexpr std::array names{"baseline", "neon", "avx2", "avx512"};
  return names[static_cast<std::size_t>(set)];
}

/// Whether this machine can run kernels that use `set`.
bool is_supported(InstructionSet set);

}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/cpu_info.ipp>
#endif
