#pragma once

#include <cstddef>
#include <optional>

namespace sampan::test {

/// Runs all queued work, and gives how often the host has waited for a GPU. Only the model of CUDA can tell.
std::optional<std::size_t> host_waits();

}  // namespace sampan::test
