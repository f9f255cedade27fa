// A set of addresses that several threads add to and take from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <sampan/core/config.hpp>
#include <set>
#include <span>

namespace sampan::detail {

/// The bytes of one object.
struct AddressRange {
  const void* first;
  std::size_t bytes;

  bool contains(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(first) < bytes;
  }
};

/// Ordered, so that a search reads only the addresses in its range.
class AddressSet {
 public:
  void add(const void* address);
  void remove(const void* address);

  /// Whether an address lies in `range`, and in none of `except`.
  bool has_any(AddressRange range, std::span<const AddressRange> except);

  std::mutex& mutex() { return mutex_; }

 private:
  std::mutex mutex_;
  std::set<const void*> addresses_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/address_set.ipp>
#endif
