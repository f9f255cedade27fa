// The arithmetic of DP-SGD. Nothing here makes a GPU wait.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/math.hpp>
#include <span>
#include <utility>
#include <vector>

namespace sampan::detail {

/// From a squared norm. The 1e-6 is Opacus's.
struct ExampleFactor {
  double max_norm;
  double for_infinity;
  double for_nan;

  template <class L>
  SAMPAN_HD L operator()(const L& squares) const {
    const L if_finite = min(L(1), L(max_norm) / (sqrt(squares) + L(1e-6)));
    return where(squares * L(0) == L(0), if_finite, where(squares > L(0), L(for_infinity), L(for_nan)));
  }
};

/// A factor of zero drops the term, whatever it holds.
struct AddScaledTerm {
  template <class L>
  SAMPAN_HD L operator()(const L& total, const L& term, const L& factor) const {
    return where(factor == L(0), total, fma(term, factor, total));
  }
};

/// The unused places of a merged list hold zeros, which any row can take.
struct RowOrFirst {
  template <class L>
  SAMPAN_HD L operator()(const L& row) const {
    return where(row == L(std::int64_t{no_row}), L(0), row);
  }
};

/// A sum of gradients, each cut to one norm over all the leaves together.
template <Floating T, AnyDevice Device>
class ClippedSum {
 public:
  /// There is at least one leaf. Unless it `skips` them, gradients that are not finite make the sum so too.
  ClippedSum(std::vector<Leaf*> leaves, double max_norm, bool skips)
      : leaves_(std::move(leaves)), device_(checked_device(leaves_)), factor_{max_norm, 0, 0} {
    // A factor of 1 spoils only the sums of the leaves that are to blame. But finite doubles can have an infinite
    // norm, and must not pass unclipped.
    if (!skips) factor_ = {max_norm, std::same_as<T, float> ? 1 : highest<double>, 1};
    totals_.reserve(leaves_.size());
    for (const Leaf* leaf : leaves_) totals_.push_back(zeros<T>(device_, leaf->value.dims()));
  }

  Device device() const { return device_; }

  /// Consumes the gradients that the leaves hold.
  SAMPAN_NOINLINE void add_example() {
    for (Leaf* leaf : leaves_) leaf->settle_gradient(false);
    const Array factor = example_factor();
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      Leaf& leaf = *leaves_[i];
      if (leaf.gradient.defined()) {
        Mapper<T, T, T, T, T>::into(device_, totals_[i], AddScaledTerm{}, totals_[i], leaf.gradient, factor);
      } else if (leaf.has_gradient()) {
        add_rows(totals_[i], leaf.row_gradients.front(), factor);
      }
      leaf.clear_gradient();
    }
  }

  /// Gives each leaf the dense gradient (sum + noise) / divisor. Leaf i takes the key's stream i.
  void deliver(const SecretKey& key, double deviation, double divisor) {
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      launch(device_, AddNoise<T>{key, i, deviation, divisor, totals_[i].size(), totals_[i].template data<T>()});
    }
    for (std::size_t i = 0; i < leaves_.size(); ++i) leaves_[i]->gradient = std::move(totals_[i]);
  }

 private:
  static Device checked_device(std::span<Leaf* const> leaves) {
    Memory& memory = leaves.front()->value.memory();
    for (const Leaf* leaf : leaves) {
      const Array& value = leaf->value;
      if (value.dtype() == dtype_of<T> && &value.memory() == &memory && memory.is_host() == std::same_as<Device, Cpu>) {
        continue;
      }
      fail<ValueError>("dpsgd: all parameters must be ", name_of(dtype_of<T>), " and on one device with the loss, but ",
                       value.dims(), " is ", name_of(value.dtype()), " on ", value.memory().name());
    }
    return Device::owning(memory);
  }

  template <class C>
  Array squared_norm() const {
    Array squares = zeros<C>(device_, {});
    for (const Leaf* leaf : leaves_) {
      if (!leaf->has_gradient()) continue;
      const Array& values = leaf->gradient.defined() ? leaf->gradient : leaf->row_gradients.front().values;
      const Array each = allocate<C>(device_, values.dims());
      Mapper<C, C, T>::into(device_, each, functor::Square{}, values);
      const Array own = reduce<SumReducer, C>(device_, each, ~0U);
      Mapper<C, C, C, C>::into(device_, squares, functor::Add{}, squares, own.reshaped({}));
    }
    return squares;
  }

  /// The squares of large floats need double. Only the CPU can try float first without a wait.
  Array example_factor() const {
    if constexpr (std::same_as<Device, Cpu> && std::same_as<T, float>) {
      const Array squares = squared_norm<float>();
      if (is_finite(*squares.data<float>())) return map<float>(device_, {}, factor_, squares);
    }
    return converted<T, double>(device_, map<double>(device_, {}, factor_, squared_norm<double>()));
  }

  void add_rows(const Array& total, const RowGradient& sparse, const Array& factor) const {
    const Array rows = map<std::int64_t>(device_, sparse.rows.dims(), RowOrFirst{}, sparse.rows);
    const Array scaled =
        map<T>(device_, sparse.values.dims(), AddScaledTerm{}, zeros<T>(device_, {}), sparse.values, factor);
    add_picked<T>(device_, picks_along("dpsgd", total.dims(), 0, rows.size(), false), total, rows, scaled);
  }

  std::vector<Leaf*> leaves_;
  Device device_;
  ExampleFactor factor_;
  std::vector<Array> totals_;
};

}  // namespace sampan::detail
