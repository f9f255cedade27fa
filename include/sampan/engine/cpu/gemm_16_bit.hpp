// Products of 16-bit matrices on the CPU, through the kernels for float.
//
// A processor with bfloat16 instructions multiplies two neighbours along the depth at once. Such a pair has the size of
// a float, so a matrix of pairs is moved and tiled as one of floats with half the depth. Elsewhere the elements are
// widened. Either is done to the larger operand a slab at a time, while that is in the cache.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <optional>
#include <sampan/engine/cpu/gemm.hpp>
#include <sampan/engine/cpu/map.hpp>

namespace sampan::detail {
namespace cpu {

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)

struct AddPairProducts {
  static constexpr bool can_round = true;

  template <class C, class Kernel>
  SAMPAN_INLINE static void with_lanes(const Kernel& kernel) {
    run_avx512(kernel);
  }
  template <class L>
  SAMPAN_INLINE static L add_product(const L& a, const L& b, L sum) {
    return L::Isa::add_pair_products(sum.values, a.values, b.values), sum;
  }
};

inline bool multiplies_pairs() {
  return instruction_set() == InstructionSet::avx512 && __builtin_cpu_supports("avx512bf16");
}

#else

using AddPairProducts = MultiplyAdd;
inline bool multiplies_pairs() { return false; }

#endif

/// to[i] = the pair of first[i] and second[i]. The elements `ahead` of both come soon.
template <class T>
void interleave(const T* first, const T* second, Index count, Index ahead, std::uint32_t* to) {
  const auto pair = [](T low, T high) SAMPAN_INLINE_LAMBDA { return low.bits | std::uint32_t{high.bits} << 16; };
  AddPairProducts::with_lanes<float>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    constexpr Index block = element_block / 2;
    Index done = 0;
    for (; done + block <= count; done += block) {
      prefetch<block>(first, done + ahead);
      prefetch<block>(second, done + ahead);
      transform_block<block>(to + done, pair, first + done, second + done);
    }
    for (; done < count; ++done) to[done] = pair(first[done], second[done]);
  });
}

template <class T>
bool lies_in_pairs(const MatrixView<T>& matrix, Index depth) {
  return matrix.is_row_major() && depth % 2 == 0 && matrix.row_stride % 2 == 0 &&
         reinterpret_cast<std::uintptr_t>(matrix.data) % sizeof(float) == 0;
}

/// A [lines, depth] matrix as the kernels for float read it.
template <SmallFloat T>
class Prepared {
 public:
  Prepared(const MatrixView<T>& source, Index lines, Index depth, bool pairs) {
    const bool along_depth = source.is_row_major();
    const Index steps = pairs ? divide_up(depth, 2) : depth;
    if (pairs && lies_in_pairs(source, depth)) {
      view_ = {reinterpret_cast<const float*>(source.data), source.row_stride / 2, 1};
      return;
    }
    const Index length = along_depth ? steps : lines;
    // An odd number of cache lines reaches every set, so the kernels need not pack it again.
    const Index stride = length < 128 ? std::max<Index>(length, 1) : round_up(length, 16) | 16;
    float* const copy = copy_.emplace((along_depth ? lines : steps) * stride).data();
    view_ = {copy, along_depth ? stride : 1, along_depth ? 1 : stride};
    if (!pairs) {
      copy_matrix(lines, depth, source, copy, view_.row_stride, view_.column_stride);
      return;
    }
    if constexpr (std::same_as<T, bfloat16>)
      along_depth ? pad_pairs(source, lines, depth) : make_pairs(source, lines, depth);
  }

  const MatrixView<float>& view() const { return view_; }

 private:
  void pad_pairs(const MatrixView<T>& source, Index lines, Index depth) const {
    auto* const pairs = reinterpret_cast<T*>(copy_->data());
    const Index stride = 2 * view_.row_stride;
    parallel_for(lines, depth, [=](Range own) {
      if (depth % 2 == 1) {
        for (Index line = own.begin; line < own.end; ++line) pairs[line * stride + depth] = T{};
      }
      copy_matrix(own.size(), depth, source.from(own.begin, 0), pairs + own.begin * stride, stride, 1);
    });
  }

  void make_pairs(const MatrixView<T>& source, Index lines, Index depth) const {
    const Scratch<T> zeros(depth % 2 * lines);
    std::fill_n(zeros.data(), depth % 2 * lines, T{});
    parallel_for(divide_up(depth, 2), lines, [&](Range steps) {
      for (Index step = steps.begin; step < steps.end; ++step) {
        const T* const first = source.from(0, 2 * step).data;
        interleave(first, 2 * step + 1 < depth ? first + source.column_stride : zeros.data(), lines,
                   16 * source.column_stride,
                   reinterpret_cast<std::uint32_t*>(copy_->data()) + step * view_.column_stride);
      }
    });
  }

  std::optional<Scratch<float>> copy_;
  MatrixView<float> view_{};
};

/// One product of a batch, which has a depth.
template <SmallFloat T, class Out>
class SmallFloatProduct {
 public:
  SmallFloatProduct(const Gemm<T, Out>& gemm, Index index, bool in_parallel)
      : gemm_(gemm),
        a_(matrix_of(gemm.a, index)),
        b_turned_(matrix_of(gemm.b, index).transposed()),
        c_(gemm.c + index * gemm.rows * gemm.columns),
        in_parallel_(in_parallel),
        pairs_(std::same_as<T, bfloat16> && multiplies_pairs() &&
               (gemm.depth >= 2 * shortest_vector_dot || std::min(gemm.rows, gemm.columns) > 1)),
        steps_(pairs_ ? divide_up(gemm.depth, 2) : gemm.depth) {}

  void compute() const {
    const Range rows{0, gemm_.rows};
    const Range columns{0, gemm_.columns};
    const bool by_rows = rows.size() >= columns.size();
    const Index lines = std::max(rows.size(), columns.size());
    const Index others = std::min(rows.size(), columns.size());
    // A slab and its sums take about half of the second-level cache.
    const Index most = std::max<Index>(2 * packed_block / (others + steps_), 64);
    const Index step = even_block(lines, most, by_rows ? 24 : 64);
    const Index slabs = divide_up(lines, step);
    if (slabs < 2 * num_threads())
      return multiply(rows, prepare(a_, rows).view(), columns, prepare(b_turned_, columns).view());

    const Prepared<T> whole = by_rows ? prepare(b_turned_, columns) : prepare(a_, rows);
    MatrixView<float> shared = whole.view();
    if (by_rows && a_.is_row_major()) {
      const MatrixProduct<float> product = product_of(rows, {nullptr, steps_, 1}, columns, shared, nullptr, others);
      if (TallProduct<float>::suits(product)) return multiply_tall(TallProduct<float>(product));
    }
    // Each slab would otherwise turn b again.
    const bool turns = by_rows && shared.is_row_major() && others >= 32;
    const Index stride = round_up(others, 16) | 16;
    const Scratch<float> turned(turns ? steps_ * stride : 0);
    if (turns) {
      copy_matrix(others, steps_, shared, turned.data(), 1, stride);
      shared = {turned.data(), 1, stride};
    }
    parallel_chunks(slabs, product_parts(slabs, step * (others + 8) * steps_), [&](Index slab) {
      const Range own{slab * step, std::min(lines, slab * step + step)};
      by_rows ? multiply(own, prepare(a_, own).view(), columns, shared)
              : multiply(rows, shared, own, prepare(b_turned_, own).view());
    });
  }

 private:
  Prepared<T> prepare(const MatrixView<T>& operand, Range lines) const {
    return {operand.from(lines.begin, 0), lines.size(), gemm_.depth, pairs_};
  }

  MatrixProduct<float> product_of(Range rows, MatrixView<float> a, Range columns, MatrixView<float> b_turned, float* c,
                                  Index c_stride) const {
    MatrixProduct<float> product{rows.size(), columns.size(), steps_, a, b_turned.transposed(), c, c_stride};
    product.epilogue = Epilogue<float>{nullptr, gemm_.bias, gemm_.clamp}.from_column(columns.begin);
    if constexpr (std::same_as<T, bfloat16>) {
      if (pairs_) product.kernels = &product_kernels<float, AddPairProducts>;
    }
    return product;
  }

  /// Each block of a is prepared, and its sums are rounded, in the cache, into which the block before has fetched both.
  SAMPAN_NOINLINE void multiply_tall(const TallProduct<float>& tall) const {
    const Index size = tall.block_rows() * gemm_.columns;
    const int parts = product_parts(tall.blocks(), size * (steps_ + 8));
    const Scratch<float> all_sums(std::same_as<Out, float> ? 0 : parts * round_up(size, 16));
    parallel_chunks(tall.blocks(), parts, [&](Index block, [[maybe_unused]] int part) {
      const Range rows = tall.rows_of(block);
      const Prepared<T> a = prepare(a_, rows);
      const Lookahead lookahead = tall.look_past(block, a_, gemm_.depth, c_);
      Out* const c = c_ + rows.begin * gemm_.columns;
      if constexpr (std::same_as<Out, float>) {
        tall.multiply(rows.size(), a.view(), c, lookahead);
      } else {
        float* const sums = &all_sums[part * round_up(size, 16)];
        if constexpr (std::same_as<Out, bfloat16>) {
          if (pairs_) return tall.multiply(rows.size(), a.view(), sums, lookahead, c);
        }
        tall.multiply(rows.size(), a.view(), sums, lookahead);
        convert_run(c, sums, rows.size() * gemm_.columns);
      }
    });
  }

  SAMPAN_NOINLINE void multiply(Range rows, MatrixView<float> a, Range columns, MatrixView<float> b_turned) const {
    constexpr bool rounds = !std::same_as<Out, float>;
    const Index stride = rounds ? columns.size() : gemm_.columns;
    const Scratch<float> sums(rounds ? rows.size() * stride : 0);
    Out* const c = c_ + rows.begin * gemm_.columns + columns.begin;
    MatrixProduct<float> product = product_of(rows, a, columns, b_turned, sums.data(), stride);
    if constexpr (!rounds) product.c = c;
    const bool is_whole = rows.size() == gemm_.rows && columns.size() == gemm_.columns;
    is_whole&& in_parallel_ ? multiply_in_parallel(product) : multiply_serially(product);
    if constexpr (rounds)
      copy_matrix<Out, float>(rows.size(), columns.size(), {sums.data(), stride, 1}, c, gemm_.columns, 1);
  }

  const Gemm<T, Out>& gemm_;
  MatrixView<T> a_;
  MatrixView<T> b_turned_;  ///< [columns, depth]
  Out* c_;
  bool in_parallel_;
  bool pairs_;
  Index steps_;  ///< the depth in elements or in pairs
};

}  // namespace cpu

template <SmallFloat T, class Out>
void launch(Cpu /*device*/, const Gemm<T, Out>& gemm) {
  if (gemm.batch * gemm.rows * gemm.columns == 0 || gemm.depth == 0) return cpu::finish_empty_sums(gemm);
  cpu::for_each_product(gemm.batch, gemm.rows * gemm.columns * gemm.depth, [&](Index index, bool in_parallel) {
    cpu::SmallFloatProduct<T, Out>(gemm, index, in_parallel).compute();
  });
}

SAMPAN_PREBUILT(void launch(Cpu, const Gemm<bfloat16>&));
SAMPAN_PREBUILT(void launch(Cpu, const Gemm<float16>&));
SAMPAN_PREBUILT(void launch(Cpu, const Gemm<bfloat16, float>&));
SAMPAN_PREBUILT(void launch(Cpu, const Gemm<float16, float>&));

}  // namespace sampan::detail
