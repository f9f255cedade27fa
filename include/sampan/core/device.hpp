// Devices. Each is a small type that selects kernels at compile time and names a memory at run time.
#pragma once

#include <concepts>
#include <sampan/core/context.hpp>
#include <sampan/core/memory.hpp>

namespace sampan {
namespace detail {

/// Deriving from this lets `launch(device, problem)` find the overloads in this namespace, including those of a back
/// end whose header comes later.
struct DeviceTag {};

}  // namespace detail

/// `Cpu`, or the device of another back end.
template <class D>
concept AnyDevice = std::derived_from<D, detail::DeviceTag>;

/// The host's processor and memory.
struct Cpu : detail::DeviceTag {
  /// The device that owns `memory`.
  static Cpu owning(const detail::Memory& /*memory*/) { return {}; }
  static detail::Memory& memory() { return detail::context().host_memory; }
};

/// What the buffer pool of `device` holds.
template <AnyDevice Device = Cpu>
MemoryUsage memory_usage(Device device = {}) {
  return device.memory().usage();
}

/// Gives the cached buffers of `device` back to the system, and starts measuring its peak afresh.
template <AnyDevice Device = Cpu>
void release_cached_memory(Device device = {}) {
  device.memory().trim();
}

}  // namespace sampan
