// The bodies of core/os/cores.hpp.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sampan/core/os/cores.hpp>
#include <string_view>
#include <thread>

#if defined(__linux__)
#include <sched.h>
#endif

namespace sampan::detail {

SAMPAN_BODY std::string read_system_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "r");
  if (file == nullptr) return {};
  std::string content(std::size_t{1} << 16, '\0');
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

/// Lowers `cores` to the quotas of `group` and its parents, in the hierarchy that is mounted at `mount`.
__attribute__((cold)) inline int apply_hierarchy_quotas(int cores, const std::string& mount, std::string group) {
  // A container can have its own group mounted as the top, and still be told the path from the host's top.
  while (!group.empty()) {
    const std::size_t second = group.find('/', 1);
    if (std::FILE* const folder = std::fopen((mount + group.substr(0, second)).c_str(), "r")) {
      static_cast<void>(std::fclose(folder));
      break;
    }
    group.erase(0, second);
  }
  while (true) {
    const std::string folder = mount + group;
    cores = apply_cpu_quota(cores, read_system_file(folder + "/cpu.max"));
    cores = apply_cpu_quota(cores, read_system_file(folder + "/cpu.cfs_quota_us")
                                       .append(" ")
                                       .append(read_system_file(folder + "/cpu.cfs_period_us")));
    if (group.empty()) return cores;
    group.erase(group.rfind('/'));
  }
}

SAMPAN_BODY __attribute__((cold)) int apply_cgroup_quotas(int cores, const std::string& root,
                                                          const std::string& membership) {
  std::string unified_group, cpu_group, cpu_controllers;
  // Each line is ID:CONTROLLERS:/GROUP. That of version 2 lists no controllers.
  for (std::string_view rest = membership; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    line.remove_prefix(line.find(':') + 1);
    const std::size_t colon = line.find(":/");
    if (colon == std::string_view::npos) continue;
    const std::string controllers(line.substr(0, colon));
    if (controllers.empty()) unified_group = line.substr(colon + 1);
    if (("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    cpu_controllers = controllers;
    cpu_group = line.substr(colon + 1);
  }
  // Version 1 is mounted under its controllers' names, mostly with a link named cpu. Beside it, version 2 is "unified".
  cores = apply_hierarchy_quotas(cores, root + "/cpu", cpu_group);
  if (!cpu_controllers.empty()) return apply_hierarchy_quotas(cores, root + "/" + cpu_controllers, cpu_group);
  return apply_hierarchy_quotas(apply_hierarchy_quotas(cores, root, unified_group), root + "/unified", unified_group);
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
