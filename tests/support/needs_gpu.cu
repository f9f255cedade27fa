// Linked into a test program, this has all its cases skipped where no GPU can be used.
#include <sampan/engine/cuda/diagnose.cuh>
#include <string>

#include "support/catch.hpp"

namespace sampan::test {
namespace {

std::string why_no_gpu() { return gpu::diagnose().message; }

[[maybe_unused]] const bool installed = (find_obstacle = why_no_gpu, true);

}  // namespace
}  // namespace sampan::test
