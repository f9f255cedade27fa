// How many cores the system gives this process.
#pragma once

#include <sampan/core/config.hpp>
#include <string>

namespace sampan::detail {

/// The start of a small system file; empty if it cannot be read.
std::string read_system_file(const std::string& path);

/// Lowers `cores` to a control group's "QUOTA PERIOD", rounded up. "max", -1 or nothing mean no limit.
int apply_cpu_quota(int cores, const std::string& quota_and_period);

/// Lowers `cores` to the tightest quota on the way from this process's control group up to `root`.
/// `membership` is the content of /proc/self/cgroup.
int apply_cgroup_quotas(int cores, const std::string& root, const std::string& membership);

/// The cores that this process may really use, given its affinity mask and its container's quota.
int available_cores();

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/os/impl/cores.ipp>
#endif
