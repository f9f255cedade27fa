// The bodies of core/address_set.hpp.
#pragma once

#include <sampan/core/address_set.hpp>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY std::size_t AddressSet::add(const void* address) {
  const std::lock_guard lock(mutex_);
  if (first_free_ == places_.size()) places_.push_back({nullptr, first_free_ + 1});
  places_[first_free_].address = address;
  return std::exchange(first_free_, places_[first_free_].next_free);
}

SAMPAN_BODY void AddressSet::remove(std::size_t place) {
  const std::lock_guard lock(mutex_);
  places_[place] = {nullptr, std::exchange(first_free_, place)};
}

SAMPAN_BODY bool AddressSet::has_any(AddressRange range, std::span<const AddressRange> except) {
  const std::lock_guard lock(mutex_);
  for (const Place& place : places_) {
    bool found = range.contains(place.address);
    for (std::size_t i = 0; found && i < except.size(); ++i) found = !except[i].contains(place.address);
    if (found) return true;
  }
  return false;
}

}  // namespace sampan::detail
