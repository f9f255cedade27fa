// For kernels that cannot read 16-bit elements: such problems are widened to float, solved, and rounded once.
#pragma once

#include <algorithm>
#include <optional>
#include <sampan/core/array.hpp>
#include <sampan/engine/cpu/convert.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <type_traits>

namespace sampan::detail::cpu {

template <class To, class From>
void convert_all(To* to, const From* from, Index count) {
  parallel_for(
      count, 1, [&](Range range) { convert_run(to + range.begin, from + range.begin, range.size()); }, 64);
}

/// Nothing where no copy is ever made: GCC for Windows would warn that the empty optional is uninitialised.
template <Element T>
using WideCopy = std::conditional_t<std::same_as<T, Compute<T>>, std::false_type, std::optional<Scratch<Compute<T>>>>;

/// A contiguous input as Compute<T>: the array itself if it already is, and else a converted copy. Null stays null.
template <Element T>
class WideInput {
 public:
  WideInput(const T* narrow, Index count) {
    if constexpr (std::same_as<T, Compute<T>>) {
      data_ = narrow;
    } else if (narrow != nullptr) {
      convert_all(copy_.emplace(count).data(), narrow, count);
      data_ = copy_->data();
    }
  }

  const Compute<T>* data() const { return data_; }

 private:
  WideCopy<T> copy_;
  const Compute<T>* data_ = nullptr;
};

/// A place to compute a contiguous output as Compute<T>. `commit()` rounds it into the real one. Null stays null.
template <Element T>
class WideOutput {
 public:
  WideOutput(T* narrow, Index count) : narrow_(narrow), count_(count) {
    if constexpr (std::same_as<T, Compute<T>>) {
      data_ = narrow;
    } else if (narrow != nullptr) {
      data_ = copy_.emplace(count).data();
    }
  }

  Compute<T>* data() const { return data_; }
  void commit() const {
    if constexpr (!std::same_as<T, Compute<T>>) {
      if (narrow_ != nullptr) convert_all(narrow_, data_, count_);
    }
  }

 private:
  T* narrow_;
  Index count_;
  WideCopy<T> copy_;
  Compute<T>* data_ = nullptr;
};

/// Covers `rows` with calls of `body(first, count)`. 16-bit rows come so few at a time that their widened copies stay
/// in the cache.
template <Element T, class Body>
void for_each_wide_block(Range rows, Index columns, const Body& body) {
  const Index step = SmallFloat<T> ? divide_up(16384, std::max<Index>(columns, 1)) : rows.size();
  for (Index first = rows.begin; first < rows.end; first += step) body(first, std::min(step, rows.end - first));
}

}  // namespace sampan::detail::cpu
