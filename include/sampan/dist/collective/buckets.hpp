// Dense gradients, packed into a few large arrays that are summed over the ranks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <sampan/dist/collective/communicator.hpp>
#include <sampan/dist/collective/statement.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::detail {

/// The layout follows only from what all ranks know: it has the parameters that lately had dense gradients, last first,
/// as backward usually finishes them. So frozen parameters and sparse tables take no room.
class Buckets {
 public:
  Buckets(Communicator& communicator, const std::vector<Leaf*>& leaves, Index bucket_bytes);

  bool empty() const { return buckets_.empty(); }

  // Sending during backward.

  void begin(const Contribution& own);
  void offer(const Leaf& leaf, const Array& gradient);
  void send_full();

  /// Returns whether all that has been sent is what the leaves now hold, and was weighted as `own` is.
  bool send_rest(const Contribution& own);

  // Once the ranks have told each other what they have.

  bool cover(const std::vector<GradientKind>& kinds) const;

  /// Call it once a step.
  void adapt_to(const std::vector<GradientKind>& kinds);

  /// Packs and sends each bucket that has a dense gradient on some rank.
  void send_afresh(const std::vector<GradientKind>& kinds, const Contribution& own);

  /// After the communicator's `wait`.
  Array sum_for(std::size_t parameter) const;

 private:
  /// A parameter keeps its place for this many steps without a gradient, so that branches do not upset the layout.
  static constexpr int forgotten = 16;
  static constexpr Index alignment = 16;

  struct Slot {
    Leaf* leaf;
    Array packed{};   ///< its part of a bucket
    Array offered{};  ///< held, so that any later change must make another array
    int idle_steps = forgotten;
  };

  struct Bucket {
    std::vector<std::size_t> members;
    Array data{};
  };

  void pack(const Slot& slot, const Array& gradient) const;
  void lay_out();
  void add_bucket(std::vector<std::size_t> members, DType dtype, Index size);

  Communicator* communicator_;
  Index bucket_bytes_;
  std::vector<Slot> slots_;
  std::unordered_map<const Leaf*, std::size_t> places_;
  std::vector<Bucket> buckets_;
  Contribution own_;
  std::size_t sent_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/buckets.ipp>
#endif
