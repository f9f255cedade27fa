#pragma once

/// The consumer's shared library.
namespace plugin {

[[gnu::visibility("default")]] float train();
[[gnu::visibility("default")]] int num_threads();
[[gnu::visibility("default")]] void set_num_threads(int count);

}  // namespace plugin
