// The backward pass that returns one tensor's gradient, and leaves none on any leaf.
#pragma once

#include <cstddef>
#include <sampan/engine/backward.hpp>
#include <utility>

namespace sampan::detail {

/// Goes through the operations between `y` and `x`, which need not be a leaf.
class GradPass : protected BackwardPass {
 public:
  GradPass(const Value& y, const Value& x);

  /// With the usual backward rules. The result is absent if none of them has given x anything.
  Array run(Array root_gradient, bool keep_graph);

 protected:
  std::size_t target_ = 0;  // NOLINT(*-non-private-member-variables-in-classes)

 private:
  static Value checked_root(const Value& y, const Value& x);
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/grad_pass.ipp>
#endif
