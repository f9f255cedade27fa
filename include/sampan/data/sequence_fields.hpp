// Fields whose length differs from sample to sample.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <ranges>
#include <sampan/data/field_layout.hpp>
#include <sampan/ops/ragged.hpp>
#include <utility>
#include <vector>

namespace sampan {
namespace data {

/// Marks a tensor whose first axis is a length. Such fields make a Ragged, as vectors and spans do by themselves.
template <AnyTensor X>
class Sequence {
 public:
  explicit Sequence(X items) : items_(std::move(items)) {}
  const X& items() const { return items_; }

 private:
  X items_;
};

/// Marks a vector, a span or a tensor that is to be padded at its end: such fields make [batch, length, ...].
template <class X>
  requires AnyTensor<X> || std::ranges::sized_range<X>
class Padded {
 public:
  explicit Padded(X items, const RaggedPaddingOptions& options = {}) : items_(std::move(items)), options_(options) {}
  const X& items() const { return items_; }
  const RaggedPaddingOptions& options() const { return options_; }

 private:
  X items_;
  RaggedPaddingOptions options_;
};

}  // namespace data

namespace detail {

/// As FieldLayout, for a range of items.
template <class R>
struct SequenceLayout {
  using Item = std::ranges::range_value_t<R>;
  static_assert(!AnyTensor<Item>,
                "a vector in a sample holds numbers or std::arrays; use a data::Sequence of a tensor");
  using ShapeType = WithNewAxis<typename FieldLayout<Item>::ShapeType, 0, dyn>;
  using ElementType = typename FieldLayout<Item>::ElementType;

  static Dims dims(const R& items) { return ShapeType::dims().with(0, std::ranges::ssize(items)); }
  static void write(ElementType* to, const R& items) {
    for (const auto& item : items) to = FieldLayout<Item>::write(to, item);
  }
};

template <AnyTensor X>
struct SequenceLayout<X> : FieldLayout<X> {
  static_assert(X::rank > 0, "a sequence needs an axis for its length");
  using ShapeType = WithExtent<ShapeOf<X>, 0, dyn>;
};

/// `first` are the options of the batch's first sample, by which all are padded.
template <class T>
void check_padding(const RaggedPaddingOptions& options, const RaggedPaddingOptions& first) {
  if (options.length != first.length || bits_as<std::uint64_t>(options.value) != bits_as<std::uint64_t>(first.value)) {
    fail<ValueError>("its Padded has another length or value than that of the batch's first sample");
  }
  if constexpr (!Floating<T>) {
    const bool is_in_range = is_finite(options.value) &&
                             options.value >= static_cast<double>(std::numeric_limits<T>::min()) &&
                             options.value < static_cast<double>(std::numeric_limits<T>::max()) + 1;
    if (!is_in_range || options.value != std::floor(options.value)) {
      fail<ValueError>("Padded: the value ", options.value, " does not fit items of ", name_of(dtype_of<T>));
    }
  }
}

/// The items of one field of a batch, end to end.
template <class X>
class SequenceBuffer {
  using Layout = SequenceLayout<X>;
  using T = typename Layout::ElementType;

 public:
  explicit SequenceBuffer(Index samples) { lengths_.reserve(static_cast<std::size_t>(samples)); }

  void push(const X& items) {
    const Dims dims = Layout::dims(items);
    if (lengths_.empty()) item_ = dims.without(0);
    if (dims.without(0) != item_) {
      fail<ShapeError>("its items are ", dims.without(0), ", but those of the batch's first sample are ", item_);
    }
    lengths_.push_back(dims[0]);
    const std::size_t used = bytes_.size();
    bytes_.resize(used + static_cast<std::size_t>(dims.product()) * sizeof(T));
    Layout::write(reinterpret_cast<T*>(bytes_.data() + used), items);
  }

  Index last_length() const { return lengths_.back(); }

  auto ragged() const {
    const Lengths lengths(lengths_);
    const Array values =
        Array::from_host(Cpu::memory(), dtype_of<T>, item_.inserted(0, lengths.total()), bytes_.data());
    return Ragged(make_tensor<typename Layout::ShapeType, T, Cpu>({values}), lengths);
  }

  /// Not by to_padded, whose kernel would take the pool from training.
  auto padded(const RaggedPaddingOptions& options) const {
    const Index length = options.length.value_or(*std::max_element(lengths_.begin(), lengths_.end()));
    const Array rows = allocate<T>(Cpu{}, item_.inserted(0, length).inserted(0, std::ssize(lengths_)));
    std::fill_n(rows.data<T>(), rows.size(), convert<T>(options.value));
    const T* from = reinterpret_cast<const T*>(bytes_.data());
    for (Index row = 0; row < std::ssize(lengths_); ++row) {
      std::copy_n(from, lengths_[row] * item_.product(), rows.data<T>() + row * length * item_.product());
      from += lengths_[row] * item_.product();
    }
    return make_tensor<WithNewAxis<typename Layout::ShapeType, 0, dyn>, T, Cpu>({rows});
  }

 private:
  std::vector<std::byte> bytes_;
  std::vector<Index> lengths_;
  Dims item_;
};

}  // namespace detail
}  // namespace sampan
