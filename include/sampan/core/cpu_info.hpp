// What the processor offers this process: vector instructions and cores.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <sampan/core/config.hpp>
#include <string>
#include <string_view>
#include <thread>

#if defined(__linux__)
#include <sched.h>
#endif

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

namespace detail {

/// The start of a small system file; empty if it cannot be read.
std::string read_system_file(const std::string& path);

/// Lowers `cores` to a control group's "QUOTA PERIOD", rounded up. "max", -1 or nothing mean no limit.
int apply_cpu_quota(int cores, const std::string& quota_and_period);

/// Lowers `cores` to the tightest quota on the way from this process's control group up to `root`.
/// `membership` is the content of /proc/self/cgroup.
int apply_cgroup_quotas(int cores, const std::string& root, const std::string& membership);

/// The cores that this process may really use, given its affinity mask and its container's quota.
int available_cores();

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/cpu_info.ipp>
#endif
