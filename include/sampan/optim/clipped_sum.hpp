// The arithmetic of DP-SGD. Nothing here reads a value on the host, so a GPU never has to wait.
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

/// From a squared norm. It is zero unless that is finite. The 1e-6 is Opacus's.
struct ExampleFactor {
  double max_norm;

  template <class L>
  SAMPAN_HD L operator()(const L& squares) const {
    return where(squares * L(0) == L(0), min(L(1), L(max_norm) / (sqrt(squares) + L(1e-6))), L(0));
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
  /// There is at least one leaf.
  ClippedSum(std::vector<Leaf*> leaves, double max_norm)
      : leaves_(std::move(leaves)), device_(checked_device(leaves_)), max_norm_(max_norm) {
    totals_.reserve(leaves_.size());
    for (const Leaf* leaf : leaves_) totals_.push_back(zeros<T>(device_, leaf->value.dims()));
  }

  Device device() const { return device_; }

  /// Consumes the gradients that the leaves hold.
  SAMPAN_NOINLINE void add_example() {
    const Array squares = zeros<T>(device_, {});
    for (Leaf* leaf : leaves_) {
      if (!leaf->has_gradient()) continue;
      leaf->settle_gradient(false);
      const Array& values = leaf->gradient.defined() ? leaf->gradient : leaf->row_gradients.front().values;
      const Array own = reduce<SumReducer, T>(device_, map<T>(device_, values.dims(), functor::Square{}, values), ~0U);
      Mapper<T, T, T, T>::into(device_, squares, functor::Add{}, squares, own.reshaped({}));
    }
    const Array factor = map<T>(device_, {}, ExampleFactor{max_norm_}, squares);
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

  void add_rows(const Array& total, const RowGradient& sparse, const Array& factor) const {
    const Array rows = map<std::int64_t>(device_, sparse.rows.dims(), RowOrFirst{}, sparse.rows);
    const Array scaled =
        map<T>(device_, sparse.values.dims(), AddScaledTerm{}, zeros<T>(device_, {}), sparse.values, factor);
    add_picked<T>(device_, picks_along("dpsgd", total.dims(), 0, rows.size(), false), total, rows, scaled);
  }

  std::vector<Leaf*> leaves_;
  Device device_;
  double max_norm_;
  std::vector<Array> totals_;
};

}  // namespace sampan::detail
