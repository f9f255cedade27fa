// A set of addresses that several threads add to and take from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <sampan/core/config.hpp>
#include <span>
#include <vector>

namespace sampan::detail {

/// The bytes of one object.
struct AddressRange {
  const void* first;
  std::size_t bytes;

  bool contains(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(first) < bytes;
  }
};

/// Adding and removing take constant time. A search reads every address.
class AddressSet {
 public:
  /// Returns the place that `remove` needs.
  std::size_t add(const void* address);
  void remove(std::size_t place);

  /// Whether an address lies in `range`, and in none of `except`.
  bool has_any(AddressRange range, std::span<const AddressRange> except);

  std::mutex& mutex() { return mutex_; }

 private:
  struct Place {
    const void* address;  ///< null if the place is free
    std::size_t next_free;
  };

  std::mutex mutex_;
  std::vector<Place> places_;
  std::size_t first_free_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/address_set.ipp>
#endif
