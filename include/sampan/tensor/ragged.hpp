// Sequences of different lengths, without padding.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <sampan/tensor/lengths.hpp>
#include <sampan/tensor/tensor.hpp>
#include <utility>
#include <vector>

namespace sampan {

/// A batch of sequences whose items have the extents `Item`. The items lie end to end in one tensor. Like a Tensor, it
/// is a handle. The lengths stay on the host, so no operation waits for a GPU.
template <AnyShape Item = Shape<>, Element T = float, AnyDevice Device = Cpu>
class Ragged {
 public:
  using ItemShape = Item;
  using ElementType = T;
  using DeviceType = Device;
  using Values = Tensor<detail::WithNewAxis<Item, 0, dyn>, T, Device>;

  Ragged() = default;
  Ragged(Values values, const Lengths& lengths) : values_(std::move(values)), lengths_(lengths) {
    if (detail::value_of(values_).dims()[0] != lengths_.total()) {
      detail::fail<ShapeError>("Ragged: the lengths add up to ", lengths_.total(), ", but the values are ",
                               values_.dims());
    }
  }

  /// Copies sequences of numbers, such as a vector of vectors.
  template <HostData R>
    requires(Item::rank == 0 && detail::nesting<R>() == 2)
  explicit Ragged(const R& sequences) : Ragged(copied(sequences)) {}
  Ragged(std::initializer_list<std::initializer_list<Compute<T>>> sequences)
    requires(Item::rank == 0)
      : Ragged(copied(sequences)) {}

  /// The number of sequences.
  Index size() const { return lengths_.size(); }
  const Lengths& lengths() const { return lengths_; }
  /// All the items: [total length, Item...].
  const Values& values() const { return values_; }
  Device device() const { return values_.device(); }
  Ragged detach() const { return {values_.detach(), lengths_}; }

  /// The same sequences with other items, as in `x.with_values(relu(layer(x.values())))`.
  template <AnyTensor X>
  auto with_values(const X& values) const {
    using Result = Ragged<detail::WithoutAxis<detail::ShapeOf<X>, 0>, detail::ElementOf<X>, detail::DeviceOf<X>>;
    return Result(values, lengths_);
  }

  /// Each sequence's elements in row-major order.
  std::vector<std::vector<T>> to_vectors() const {
    const std::vector<T> all = values_.to_vector();
    const Index width = values_.dims().product(1, Values::rank);
    std::vector<std::vector<T>> sequences;
    for (Index i = 0; i < size(); ++i) {
      sequences.emplace_back(all.begin() + lengths_.offsets()[i] * width,
                             all.begin() + lengths_.offsets()[i + 1] * width);
    }
    return sequences;
  }

 private:
  template <class R>
  static Ragged copied(const R& sequences) {
    std::vector<detail::ItemOf<detail::ItemOf<R>>> items;
    std::vector<Index> lengths;
    for (const auto& sequence : sequences) {
      items.insert(items.end(), std::begin(sequence), std::end(sequence));
      lengths.push_back(static_cast<Index>(std::size(sequence)));
    }
    return {Values(items), Lengths(lengths)};
  }

  Values values_;
  Lengths lengths_;
};

template <AnyTensor X>
Ragged(X, Lengths) -> Ragged<detail::WithoutAxis<detail::ShapeOf<X>, 0>, detail::ElementOf<X>, detail::DeviceOf<X>>;

/// Texts as token ids.
template <AnyDevice Device = Cpu>
using RaggedIds = Ragged<Shape<>, std::int64_t, Device>;

namespace detail {

template <class>
inline constexpr bool is_ragged = false;
template <class Item, class T, class Device>
inline constexpr bool is_ragged<Ragged<Item, T, Device>> = true;

}  // namespace detail

/// Any `Ragged<...>`.
template <class X>
concept AnyRagged = detail::is_ragged<X>;

}  // namespace sampan
