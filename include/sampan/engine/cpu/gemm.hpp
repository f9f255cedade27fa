// Matrix products on the CPU: how they are shared between threads.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/gemm_blocked.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/gemm.hpp>

namespace sampan::detail {
namespace cpu {

/// So many multiply-adds take as long as one element-wise operation.
inline constexpr Index multiply_adds_per_operation = 24;

/// Into how many parts to cut `count` items of `multiply_adds` each.
inline int product_parts(Index count, Index multiply_adds) {
  return part_count(count, divide_up(multiply_adds, multiply_adds_per_operation));
}

/// For a small result of a long sum: each thread takes a stretch of the depth, so that it reads only its own operands.
template <class C>
void multiply_by_depth(const MatrixProduct<C>& whole, int parts) {
  const Index size = round_up(whole.rows * whole.columns, 16);
  const Scratch<C> partial(parts * size);
  parallel_parts(parts, [&](int part) {
    multiply_serially(whole.only_depth(share_of(whole.depth, part, parts), partial.data() + part * size));
  });
  parallel_for(whole.rows, whole.columns * parts, [&](Range range) {
    finish_block<C>(range.size(), whole.columns,
                    {partial.data() + range.begin * whole.columns, whole.columns, parts, size}, whole.epilogue,
                    whole.c + range.begin * whole.c_stride, whole.c_stride);
  });
}

/// For many rows of a row-major a: b is packed once for all threads, which then take blocks of rows as they come free.
template <class C>
class TallProduct {
 public:
  static bool suits(const MatrixProduct<C>& whole) {
    return whole.rows >= 512 && whole.columns >= 32 && whole.depth <= longest_product &&
           whole.depth * whole.columns <= 16 * packed_block && whole.a.is_row_major() && whole.b_norm.is_identity();
  }

  /// It takes neither a nor c from `whole`.
  SAMPAN_NOINLINE explicit TallProduct(const MatrixProduct<C>& whole)
      : whole_(whole), layout_(whole.depth, whole.columns), packed_(layout_.size()), depth_offsets_(whole.depth) {
    const auto pack = [&](Range rows) {
      layout_.pack(whole.b.from(rows.begin, 0), rows.begin, rows.size(), packed_.data());
    };
    parallel_for(whole.depth, whole.columns, pack, 16);
    fill_offsets(depth_offsets_.data(), whole.depth, 1);
    fill_offsets(c_rows_.data(), block_rows(), whole.c_stride);
  }

  Index block_rows() const { return whole_.depth < 32 ? row_block : row_block / 3; }
  Index blocks() const { return divide_up(whole_.rows, block_rows()); }
  Range rows_of(Index block) const {
    return {std::min(whole_.rows, block * block_rows()), std::min(whole_.rows, (block + 1) * block_rows())};
  }

  /// What the block after this one reads and writes.
  template <class In, class Out>
  Lookahead look_past(Index block, const MatrixView<In>& a, Index depth, const Out* c) const {
    Lookahead lookahead;
    if (const Range next = rows_of(block + 1); next.size() > 0) {
      lookahead.add(a.from(next.begin, 0).data, next.size(), depth, a.row_stride);
      lookahead.add(c + next.begin * whole_.c_stride, next.size(), whole_.columns, whole_.c_stride);
    }
    return lookahead;
  }

  /// Computes one block. `rounded` is as in Product.
  SAMPAN_NOINLINE void multiply(Index rows, const MatrixView<C>& a, C* c, Lookahead lookahead,
                                bfloat16* rounded = nullptr) const {
    std::array<Index, row_block> a_rows;
    fill_offsets(a_rows.data(), rows, a.row_stride);
    whole_.kernels->tiles({rows, whole_.columns, whole_.depth, a.data, a_rows.data(), depth_offsets_.data(),
                           layout_.panels(packed_.data()), c, c_rows_.data(), false, whole_.epilogue, &lookahead,
                           layout_.size() > 2 * packed_block, rounded});
  }

 private:
  const MatrixProduct<C>& whole_;
  PanelLayout<C> layout_;
  Scratch<C> packed_;
  Scratch<Index> depth_offsets_;
  std::array<Index, row_block> c_rows_;
};

template <class C>
SAMPAN_NOINLINE void multiply_tall(const MatrixProduct<C>& whole, int parts) {
  const TallProduct<C> tall(whole);
  parallel_chunks(tall.blocks(), parts, [&](Index block) {
    const MatrixProduct<C> own = whole.only_rows(tall.rows_of(block));
    tall.multiply(own.rows, own.a, own.c, tall.look_past(block, whole.a, whole.depth, whole.c));
  });
}

template <class C>
SAMPAN_NOINLINE void multiply_in_parallel(const MatrixProduct<C>& whole) {
  // With few rows, or little depth, the time goes into moving the elements: about eight multiply-adds for each.
  const Index elements = (whole.rows + whole.columns) * whole.depth + whole.rows * whole.columns;
  const Index work = (whole.rows * whole.columns * whole.depth + 8 * elements) / multiply_adds_per_operation;
  const int parts =
      static_cast<int>(std::min<Index>(part_count(work, 1), std::max({whole.rows, whole.columns, whole.depth})));
  if (whole.depth >= 32 && TallProduct<C>::suits(whole)) return multiply_tall(whole, parts);
  if (parts == 1) return multiply_serially(whole);
  // Scaled rows are read best whole, and their few partial sums cost little.
  const Index least_depth = whole.suits_scaled_rows() ? 32 : 4 * std::max(whole.rows, whole.columns);
  if (whole.depth >= parts * least_depth) return multiply_by_depth(whole, parts);

  // Cutting the longer side repeats the smaller operand in every core. The exception is the gradient of a weight,
  // whose a is column-major: it is cut by rows, as the forward product and the optimizer cut the weight.
  const bool by_rows = whole.rows >= whole.columns || (!whole.a.is_row_major() && whole.rows >= Index{32} * parts);
  parallel_parts(parts, [&](int part) {
    const Range share = by_rows ? share_of(whole.rows, part, parts, 2) : share_of(whole.columns, part, parts, 16);
    if (share.size() > 0) multiply_serially(by_rows ? whole.only_rows(share) : whole.only_columns(share));
  });
}

/// Calls `multiply(index, in_parallel)` for each of `batch` products. Whole ones are shared out, as far as they divide
/// evenly, and the others are each cut up.
template <class Multiply>
void for_each_product(Index batch, Index multiply_adds, const Multiply& multiply) {
  const int parts = batch == 1 ? 1 : product_parts(batch, multiply_adds);
  const Index shared = parts > 1 && batch >= num_threads() ? batch / parts * parts : 0;
  if (shared > 0) {
    parallel_parts(parts, [&](int part) {
      const Range share = share_of(shared, part, parts);
      for (Index index = share.begin; index < share.end; ++index) multiply(index, false);
    });
  }
  for (Index index = shared; index < batch; ++index) multiply(index, true);
}

template <class T>
MatrixView<T> matrix_of(const Matrices<T>& all, Index index) {
  return {all.data + index * all.batch_stride, all.row_stride, all.column_stride};
}

/// With no depth the operands may be null, and each sum is zero.
template <class T, class Out>
SAMPAN_NOINLINE void finish_empty_sums(const Gemm<T, Out>& gemm) {
  using C = Compute<T>;
  for (Index at = 0; at < gemm.batch * gemm.rows * gemm.columns; ++at) {
    gemm.c[at] = convert<Out>(gemm.clamp(Lane<C>(gemm.bias != nullptr ? gemm.bias[at % gemm.columns] : C{0})).value);
  }
}

/// No extent of `gemm` is zero.
template <std::floating_point C>
SAMPAN_NOINLINE void multiply_batch(const Gemm<C>& gemm) {
  for_each_product(gemm.batch, gemm.rows * gemm.columns * gemm.depth, [&](Index index, bool in_parallel) {
    const MatrixProduct<C> product{gemm.rows,
                                   gemm.columns,
                                   gemm.depth,
                                   matrix_of(gemm.a, index),
                                   matrix_of(gemm.b, index),
                                   gemm.c + index * gemm.rows * gemm.columns,
                                   gemm.columns,
                                   {nullptr, gemm.bias, gemm.clamp}};
    in_parallel ? multiply_in_parallel(product) : multiply_serially(product);
  });
}

}  // namespace cpu

template <std::floating_point C>
void launch(Cpu /*device*/, const Gemm<C>& gemm) {
  if (gemm.batch * gemm.rows * gemm.columns == 0 || gemm.depth == 0) return cpu::finish_empty_sums(gemm);
  cpu::multiply_batch(gemm);
}

SAMPAN_PREBUILT(void launch(Cpu, const Gemm<float>&));
SAMPAN_PREBUILT(void launch(Cpu, const Gemm<double>&));

}  // namespace sampan::detail
