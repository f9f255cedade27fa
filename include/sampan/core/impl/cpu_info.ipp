// The bodies of core/cpu_info.hpp.
#pragma once

#include <sampan/core/cpu_info.hpp>

namespace sampan {

SAMPAN_BODY bool is_supported(InstructionSet set) {
#if defined(__x86_64__)
  __builtin_cpu_init();  // we may be called from a static initialiser that runs before the compiler's own
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (set == InstructionSet::avx2) return avx2;
  if (set == InstructionSet::avx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
  }
  return set == InstructionSet::baseline;
#elif defined(__aarch64__)
  return set == InstructionSet::neon;
#else
  return set == InstructionSet::baseline;
#endif
}

}  // namespace sampan

namespace sampan::detail {

SAMPAN_BODY std::string read_system_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "r");
  if (file == nullptr) return {};
  std::string content(4096, '\0');
  content.resize(std::fread(content.data(), 1, content.size(), file));
  static_cast<void>(std::fclose(file));
  return content;
}

SAMPAN_BODY int apply_cpu_quota(int cores, const std::string& quota_and_period) {
  char* rest = nullptr;
  const Index quota = std::strtoll(quota_and_period.c_str(), &rest, 10);
  const Index period = std::strtoll(rest, nullptr, 10);
  return quota > 0 && period > 0 ? static_cast<int>(std::min<Index>(cores, (quota - 1) / period + 1)) : cores;
}

SAMPAN_BODY __attribute__((cold)) int apply_cgroup_quotas(int cores, const std::string& root,
                                                          const std::string& membership) {
  cores = apply_cpu_quota(cores, read_system_file(root + "/cpu/cpu.cfs_quota_us") + " " +
                                     read_system_file(root + "/cpu/cpu.cfs_period_us"));
  const std::size_t unified = ("\n" + membership).find("\n0::/");
  std::string group;
  if (unified != std::string::npos)
    group = membership.substr(unified + 3, membership.find('\n', unified) - unified - 3);
  while (true) {
    cores = apply_cpu_quota(cores, read_system_file(root + group + "/cpu.max"));
    if (group.empty()) return cores;
    group.erase(group.rfind('/'));
  }
}

SAMPAN_BODY int available_cores() {
  int cores = static_cast<int>(std::thread::hardware_concurrency());
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  cores = apply_cgroup_quotas(cores, "/sys/fs/cgroup", read_system_file("/proc/self/cgroup"));
#endif
  return std::max(cores, 1);
}

}  // namespace sampan::detail
