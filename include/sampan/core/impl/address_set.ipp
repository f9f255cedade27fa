// The bodies of core/address_set.hpp.
#pragma once

#include <sampan/core/address_set.hpp>

namespace sampan::detail {

SAMPAN_BODY void AddressSet::add(const void* address) {
  const std::lock_guard lock(mutex_);
  addresses_.insert(address);
}

SAMPAN_BODY void AddressSet::remove(const void* address) {
  const std::lock_guard lock(mutex_);
  addresses_.erase(address);
}

SAMPAN_BODY bool AddressSet::has_any(AddressRange range, std::span<const AddressRange> except) {
  const std::lock_guard lock(mutex_);
  for (auto at = addresses_.lower_bound(range.first); at != addresses_.end() && range.contains(*at); ++at) {
    bool found = true;
    for (const AddressRange& excepted : except) found = found && !excepted.contains(*at);
    if (found) return true;
  }
  return false;
}

}  // namespace sampan::detail
