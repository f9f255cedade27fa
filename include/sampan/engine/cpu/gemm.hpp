// Matrix products on the CPU: how they are shared between threads.
#pragma once

#include <algorithm>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/gemm_blocked.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/gemm.hpp>

namespace sampan::detail {
namespace cpu {

/// Into how many parts to cut `count` items of `multiply_adds` each. About 24 take as long as one element-wise
/// operation.
inline int product_parts(Index count, Index multiply_adds) { return part_count(count, divide_up(multiply_adds, 24)); }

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

template <class C>
SAMPAN_NOINLINE void multiply_in_parallel(const MatrixProduct<C>& whole) {
  const Index longest = std::max({whole.rows, whole.columns, whole.depth});
  // With few rows, or little depth, the time goes into moving the elements: about eight multiply-adds for each.
  const Index elements = (whole.rows + whole.columns) * whole.depth + whole.rows * whole.columns;
  const int parts = product_parts(longest, (whole.rows * whole.columns * whole.depth + 8 * elements) / longest);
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

/// `gemm` has a batch, a row and a column at least.
template <class C>
SAMPAN_NOINLINE void multiply_batch(const Gemm<C>& gemm) {
  const auto item = [&](Index index) {
    const auto view = [&](const Matrices<C>& all) {
      // With no depth, the operands may be null.
      if (gemm.depth == 0) return MatrixView<C>{gemm.c, 0, 1};
      return MatrixView<C>{all.data + index * all.batch_stride, all.row_stride, all.column_stride};
    };
    return MatrixProduct<C>{gemm.rows,    gemm.columns,
                            gemm.depth,   view(gemm.a),
                            view(gemm.b), gemm.c + index * gemm.rows * gemm.columns,
                            gemm.columns, {nullptr, gemm.bias, gemm.clamp}};
  };
  // Whole products are shared out, as far as they divide evenly; the others are each cut up.
  const int parts = gemm.batch == 1 ? 1 : product_parts(gemm.batch, gemm.rows * gemm.columns * gemm.depth);
  const Index shared = parts > 1 && gemm.batch >= num_threads() ? gemm.batch / parts * parts : 0;
  if (shared > 0) {
    parallel_parts(parts, [&](int part) {
      const Range share = share_of(shared, part, parts);
      for (Index index = share.begin; index < share.end; ++index) multiply_serially(item(index));
    });
  }
  for (Index index = shared; index < gemm.batch; ++index) multiply_in_parallel(item(index));
}

/// How many elements lie between the first of `matrices` and the last, both included.
template <class T>
Index span_of(const Matrices<T>& matrices, Index batch, Index rows, Index columns) {
  if (rows == 0 || columns == 0) return 0;
  return (batch - 1) * matrices.batch_stride + (rows - 1) * matrices.row_stride +
         (columns - 1) * matrices.column_stride + 1;
}

}  // namespace cpu

template <Floating T, class Out>
void launch(Cpu /*device*/, const Gemm<T, Out>& gemm) {
  if (gemm.batch == 0 || gemm.rows == 0 || gemm.columns == 0) return;
  const cpu::WideInput<T> a(gemm.a.data, cpu::span_of(gemm.a, gemm.batch, gemm.rows, gemm.depth));
  const cpu::WideInput<T> b(gemm.b.data, cpu::span_of(gemm.b, gemm.batch, gemm.depth, gemm.columns));
  const cpu::WideOutput<Out> c(gemm.c, gemm.batch * gemm.rows * gemm.columns);
  cpu::multiply_batch<Compute<T>>({.batch = gemm.batch,
                                   .rows = gemm.rows,
                                   .columns = gemm.columns,
                                   .depth = gemm.depth,
                                   .a = {a.data(), gemm.a.row_stride, gemm.a.column_stride, gemm.a.batch_stride},
                                   .b = {b.data(), gemm.b.row_stride, gemm.b.column_stride, gemm.b.batch_stride},
                                   .bias = gemm.bias,
                                   .clamp = gemm.clamp,
                                   .c = c.data()});
  c.commit();
}

SAMPAN_PREBUILT_KERNEL(Gemm);
SAMPAN_PREBUILT(void launch(Cpu, const Gemm<bfloat16, float>&));
SAMPAN_PREBUILT(void launch(Cpu, const Gemm<float16, float>&));

}  // namespace sampan::detail
