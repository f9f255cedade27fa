// Data sets that are made of others. Each refers to an lvalue and owns an rvalue, as a loader does.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <ranges>
#include <sampan/core/exact_math.hpp>
#include <sampan/data/dataset.hpp>
#include <sampan/data/samplers.hpp>
#include <sampan/data/stream_source.hpp>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// Copies of an adaptor share what it holds.
template <class Data, class Given>
std::shared_ptr<Data> held(Given&& given) {
  if constexpr (std::is_lvalue_reference_v<Given>) {
    return {std::shared_ptr<void>(), std::addressof(given)};
  } else {
    return std::make_shared<Data>(std::forward<Given>(given));
  }
}

template <class Given, class Data>
concept Holdable = std::same_as<std::remove_reference_t<Given>, Data>;

}  // namespace detail

namespace data {

/// `function(sample)` for each sample of a data set or a stream. It is called whenever the sample is read, by a
/// loader's workers, so it suits decoding and augmentation.
template <class Data, class Function>
  requires Dataset<Data> || Stream<Data>
class Mapped {
 public:
  template <detail::Holdable<Data> Given>
  Mapped(Given&& data, Function function)
      : data_(detail::held<Data>(std::forward<Given>(data))), function_(std::move(function)) {}

  Index size() const
    requires requires(Data& data) { data.size(); }
  {
    return static_cast<Index>(data_->size());
  }
  auto operator[](Index index) const
    requires Dataset<Data>
  {
    return std::invoke(function_, detail::sample_at(*data_, index));
  }

  auto open() const
    requires Stream<Data>
  {
    return data_->open();
  }
  auto decode(const auto& record) const
    requires Stream<Data>
  {
    return std::invoke(function_, detail::decoded(*data_, record));
  }

 private:
  std::shared_ptr<Data> data_;
  Function function_;
};

template <class Given, class Function>
Mapped(Given&&, Function) -> Mapped<std::remove_reference_t<Given>, Function>;

/// The samples at `indices`, in that order.
template <Dataset Data>
class Subset {
 public:
  template <detail::Holdable<Data> Given, std::ranges::input_range Indices = std::initializer_list<Index>>
    requires std::integral<std::ranges::range_value_t<Indices>>
  Subset(Given&& data, const Indices& indices)
      : Subset(std::in_place, detail::held<Data>(std::forward<Given>(data)),
               std::vector<Index>(std::ranges::begin(indices), std::ranges::end(indices))) {}

  /// Of a data set that other subsets share.
  Subset(std::in_place_t /*tag*/, std::shared_ptr<Data> data, std::vector<Index> indices)
      : data_(std::move(data)), indices_(std::move(indices)) {
    for (const Index index : indices_) {
      detail::check_sample("the data set of a Subset", index, static_cast<Index>(data_->size()));
    }
  }

  Index size() const { return std::ssize(indices_); }
  const std::vector<Index>& indices() const { return indices_; }
  decltype(auto) operator[](Index index) const { return detail::sample_at(*data_, original(index)); }

  auto gather(std::span<const Index> indices) const
    requires GatheringDataset<Data>
  {
    std::vector<Index> originals;
    originals.reserve(indices.size());
    for (const Index index : indices) originals.push_back(original(index));
    return data_->gather(std::span<const Index>(originals));
  }

 private:
  Index original(Index index) const {
    detail::check_sample("Subset", index, size());
    return indices_[index];
  }

  std::shared_ptr<Data> data_;
  std::vector<Index> indices_;
};

template <class Given, class Indices = std::initializer_list<Index>>
Subset(Given&&, const Indices&) -> Subset<std::remove_reference_t<Given>>;

/// Options of data::split.
struct SplitOptions {
  /// Not the global one, so that held-out samples stay held out when a run is seeded otherwise.
  std::uint64_t seed = 0;
  /// Without it the first part is the first samples, as a time series needs.
  bool shuffle = true;
};

/// Two subsets that share no sample. The first has `fraction` of them, rounded to the nearest count.
template <Dataset Given, class Data = std::remove_reference_t<Given>>
std::pair<Subset<Data>, Subset<Data>> split(Given&& data, double fraction, const SplitOptions& options = {}) {
  if (!detail::is_within(fraction, 0.0, 1.0)) {
    detail::fail<ValueError>("split: the fraction must be from 0 to 1, but it is ", fraction);
  }
  const std::shared_ptr<Data> shared = detail::held<Data>(std::forward<Given>(data));
  const std::vector<Index> all =
      (options.shuffle ? Shuffle(shared->size()).order({options.seed, 0}) : InOrder(shared->size()).order({})).indices;
  const auto middle = all.begin() + std::llround(fraction * static_cast<double>(all.size()));
  return {{std::in_place, shared, {all.begin(), middle}}, {std::in_place, shared, {middle, all.end()}}};
}

/// The samples of one data set after those of another. They must have one type.
template <Dataset... Parts>
class Concat {
  template <class Part>
  using SampleOf = decltype(detail::sample_at(std::declval<Part&>(), 0));

 public:
  template <detail::Holdable<Parts>... Given>
  explicit Concat(Given&&... parts) : parts_(detail::held<Parts>(std::forward<Given>(parts))...) {}

  Index size() const {
    return std::apply([](const auto&... part) { return (static_cast<Index>(part->size()) + ...); }, parts_);
  }

  auto operator[](Index index) const {
    detail::check_sample("Concat", index, size());
    return from<0>(index);
  }

 private:
  template <std::size_t Part>
  std::common_type_t<std::remove_cvref_t<SampleOf<Parts>>...> from(Index index) const {
    auto& part = *std::get<Part>(parts_);
    if constexpr (Part + 1 < sizeof...(Parts)) {
      if (const auto size = static_cast<Index>(part.size()); index >= size) return from<Part + 1>(index - size);
    }
    return detail::sample_at(part, index);
  }

  std::tuple<std::shared_ptr<Parts>...> parts_;
};

template <class First, class Second, class... Rest>
Concat(First&&, Second&&, Rest&&...)
    -> Concat<std::remove_reference_t<First>, std::remove_reference_t<Second>, std::remove_reference_t<Rest>...>;

/// Sample i is item i of each array: vectors, spans, C arrays or other data sets. Nothing is copied.
template <class... Arrays>
  requires((Dataset<Arrays> || std::is_bounded_array_v<Arrays>) && ...)
class ArrayDataset {
 public:
  template <detail::Holdable<Arrays>... Given>
  explicit ArrayDataset(Given&&... arrays) : arrays_(holder<Arrays>(std::forward<Given>(arrays))...) {
    static_cast<void>(size());
  }

  Index size() const {
    const auto sizes =
        std::apply([](const auto&... array) { return std::array{static_cast<Index>(array->size())...}; }, arrays_);
    for (const Index other : sizes) {
      if (other != sizes[0])
        detail::fail<ShapeError>("ArrayDataset: the arrays have ", sizes[0], " and ", other, " items");
    }
    return sizes[0];
  }

  auto operator[](Index index) const {
    detail::check_sample("ArrayDataset", index, size());
    return std::apply(
        [&](const auto&... array) {
          return std::tuple<decltype(detail::sample_at(*array, index))...>(detail::sample_at(*array, index)...);
        },
        arrays_);
  }

 private:
  template <class Array>
  using Viewed = std::conditional_t<std::is_array_v<Array>, std::span<std::remove_extent_t<Array>>, Array>;

  template <class Array, class Given>
  static std::shared_ptr<Viewed<Array>> holder(Given&& given) {
    if constexpr (std::is_array_v<Array>) {
      return std::make_shared<Viewed<Array>>(given);
    } else {
      return detail::held<Array>(std::forward<Given>(given));
    }
  }

  std::tuple<std::shared_ptr<Viewed<Arrays>>...> arrays_;
};

template <class... Given>
ArrayDataset(Given&&...) -> ArrayDataset<std::remove_reference_t<Given>...>;

}  // namespace data
}  // namespace sampan
