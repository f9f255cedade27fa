// Moving blocks of matrices: into the panels that tiles read, and out of partial sums.
#pragma once

#include <algorithm>
#include <optional>
#include <sampan/core/array.hpp>
#include <sampan/engine/cpu/input_norm.hpp>
#include <sampan/engine/cpu/map.hpp>
#include <sampan/engine/cpu/tiles.hpp>
#include <sampan/engine/cpu/transpose.hpp>
#include <sampan/engine/long_sum.hpp>

namespace sampan::detail::cpu {

/// A matrix, one of whose strides is 1.
template <class C>
struct MatrixView {
  const C* data;
  Index row_stride;
  Index column_stride;

  bool is_row_major() const { return column_stride == 1; }
  MatrixView from(Index row, Index column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  MatrixView transposed() const { return {data, column_stride, row_stride}; }
};

/// Copies a matrix in either order to a row-major one.
template <class C>
SAMPAN_NOINLINE void copy_block(Index rows, Index columns, const MatrixView<C>& from, C* to, Index to_stride) {
  if (!from.is_row_major()) return transpose(columns, rows, from.data, from.column_stride, to, to_stride);
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const Index count = columns;
    for (Index i = 0; i < rows; ++i) {
      const C* const source = from.data + i * from.row_stride;
      C* const target = to + i * to_stride;
      for_each_run<L>(count, [&](auto run) SAMPAN_INLINE_LAMBDA { run.store(target, run.load(source)); });
    }
  });
}

/// The same between any strides and element types.
template <class To, class From>
void copy_matrix(Index rows, Index columns, const MatrixView<From>& from, To* to, Index row_stride,
                 Index column_stride) {
  launch(Cpu{}, Map<Compute<From>, functor::Identity, To, From>{{},
                                                                {rows, columns},
                                                                {to, {row_stride, column_stride}},
                                                                {{from.data, {from.row_stride, from.column_stride}}}});
}

/// How a [depth, columns] matrix is laid out as contiguous panels with aligned rows.
template <class C>
class PanelLayout {
 public:
  PanelLayout(Index depth, Index columns)
      : depth_(depth), columns_(columns), width_(std::min(panel_width<C>(), round_up(columns, lane_width<C>()))) {}

  Index size() const { return depth_ * round_up(columns_, width_); }
  Panels<C> panels(const C* packed) const { return {packed, width_, depth_ * width_}; }

  /// Fills `count` rows, from `first` on. With a norm, they must be row-major.
  SAMPAN_NOINLINE void pack(const MatrixView<C>& rows, Index first, Index count, C* packed,
                            const InputNorm<C>& norm = {}) const {
    for (Index column = 0; column < columns_; column += width_) {
      const Index columns = std::min(width_, columns_ - column);
      C* const panel = packed + column * depth_ + first * width_;
      if (norm.is_identity()) {
        copy_block(count, columns, rows.from(0, column), panel, width_);
      } else {
        copy_normalized(count, columns, norm.from_channel(column), rows.data + column, rows.row_stride, panel, width_);
      }
    }
  }

 private:
  Index depth_;
  Index columns_;
  Index width_;
};

/// Matrices of one shape that are to be added up, in order.
template <class C>
struct Terms {
  const C* data;
  Index row_stride;
  Index count = 1;
  Index stride = 0;
};

/// to = epilogue(the sum of the terms). `to` may be the first term.
template <class C>
SAMPAN_NOINLINE void finish_block(Index rows, Index columns, const Terms<C>& terms, const Epilogue<C>& epilogue, C* to,
                                  Index to_stride) {
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, stay in registers.
    const Terms<C> sources = terms;
    const Epilogue<C> last = epilogue;
    for (Index i = 0; i < rows; ++i) {
      const C* const source = sources.data + i * sources.row_stride;
      C* const target = to + i * to_stride;
      for_each_run<L>(columns, [&](auto run) SAMPAN_INLINE_LAMBDA {
        L sum = run.load(source);
        for (Index term = 1; term < sources.count; ++term) sum += run.load(source + term * sources.stride);
        if (last.scale != nullptr) sum *= run.load(last.scale);
        if (last.shift != nullptr) sum += run.load(last.shift);
        run.store(target, last.clamp(sum));
      });
    }
  });
}

/// The most terms that a product adds to one running sum. Longer ones are taken in pieces, each of which costs a pass
/// over the result.
inline constexpr Index longest_product = 2048;

/// Makes a LongSum of each element of a matrix that products add to.
template <class C>
class CarriedSums {
 public:
  CarriedSums(C* sums, Index rows, Index columns, Index row_stride)
      : parts_(sums), rows_(rows), columns_(columns), row_stride_(row_stride) {}

  /// Call it before each product.
  void make_room(Index terms) {
    if (terms_ + terms > longest_product) carry(false);
    terms_ += terms;
  }

  /// Leaves the totals in the matrix.
  void finish() {
    if (wholes_) carry(true);
  }

 private:
  SAMPAN_NOINLINE void carry(bool is_last) {
    if (!wholes_) std::fill_n(wholes_.emplace(rows_ * columns_).data(), rows_ * columns_, C{});
    for (Index row = 0; row < rows_; ++row) {
      C* const parts = parts_ + row * row_stride_;
      C* const wholes = wholes_->data() + row * columns_;
      with_lanes<C>([=, count = columns_]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
        for_each_run<L>(count, [=](auto run) SAMPAN_INLINE_LAMBDA {
          LongSum<L> sum{run.load(parts), run.load(wholes)};
          sum.carry();
          run.store(wholes, sum.whole);
          run.store(parts, is_last ? sum.whole : sum.part);
        });
      });
    }
    terms_ = 0;
  }

  C* parts_;
  Index rows_;
  Index columns_;
  Index row_stride_;
  Index terms_ = 0;
  std::optional<Scratch<C>> wholes_;
};

}  // namespace sampan::detail::cpu
