// Which server keeps which rows of which tensor. Every process works it out for itself, from the same plans.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <sampan/core/element.hpp>
#include <sampan/core/random.hpp>
#include <span>
#include <vector>

namespace sampan::detail::pserver {

/// A tensor as a matrix. All members have eight bytes, because it is sent as it is.
struct TensorPlan {
  enum Flag : std::int64_t { is_parameter = 1, is_optimized = 2, is_sharded = 4, starts_normal = 8 };

  std::int64_t rows = 0;
  std::int64_t width = 0;
  std::int64_t element_bytes = 0;
  std::int64_t real_bytes = 0;  ///< the same for float and double, else zero
  std::int64_t flags = 0;
  // How a sharded table starts: the bounds of a uniform draw, or the mean and the deviation of a normal one.
  double first = 0;
  double second = 0;
  RandomState random{};

  bool has(Flag flag) const { return (flags & flag) != 0; }
  std::int64_t row_bytes() const { return width * element_bytes; }

  bool is_valid() const;
};

struct Slice {
  Index tensor;
  Index first_row;
  Index rows;
  Index server = 0;
};

/// A tensor is cut between rows into at most one slice for each server, of about 8192 elements or more, except that a
/// dense one is cut further to keep slices to about 256 MiB. Slices are numbered by tensor and then by row.
class Layout {
 public:
  Layout() = default;
  Layout(std::vector<TensorPlan> plans, Index servers);

  const std::vector<TensorPlan>& plans() const { return plans_; }
  const std::vector<Slice>& slices() const { return slices_; }
  /// In the order of their rows. An empty tensor has none.
  std::span<const Slice> slices_of(Index tensor) const;
  Index number_of(const Slice& slice) const { return &slice - slices_.data(); }
  std::size_t bytes_of(const Slice& slice) const;

 private:
  void cut(Index tensor, Index servers);

  /// The largest first, each to the server that has least.
  void deal(bool sharded, Index servers);

  std::vector<TensorPlan> plans_;
  std::vector<Slice> slices_;
  std::vector<Index> starts_{0};
};

}  // namespace sampan::detail::pserver

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/layout.ipp>
#endif
