// A batch: its fields, and which samples they came from.
#pragma once

#include <cstddef>
#include <optional>
#include <sampan/data/samplers.hpp>
#include <sampan/tensor/tensor.hpp>
#include <span>
#include <tuple>
#include <utility>

namespace sampan {
namespace data {

/// A tensor whose first axis counts samples.
template <class F>
concept BatchField = AnyTensor<F> && (F::rank > 0) && (detail::extent_of<typename F::ShapeType, 0> == dyn);

/// Fields with a row for each sample. It unpacks like a tuple, `auto [x, y] = batch;`, and copies share the elements.
template <BatchField... Fields>
class Batch {
 public:
  Batch(Selection samples, Fields... fields) : samples_(std::move(samples)), fields_(std::move(fields)...) {
    if (fillers() < 0 || fillers() > size()) {
      detail::fail<ValueError>("Batch: ", size(), " samples cannot include ", fillers(), " fillers");
    }
    int number = 0;
    std::apply([&](const auto&... field) { (check_rows(number++, detail::value_of(field).dims()), ...); }, fields_);
  }

  /// The number of samples, fillers included.
  Index size() const { return samples_.size(); }
  /// How many of the last samples are repeats that only even out a size. Losses and metrics should leave them out.
  Index fillers() const { return samples_.fillers; }
  /// Each sample's index in the data set.
  std::span<const Index> indices() const { return samples_.indices; }
  /// How it was drawn, if it is a whole batch of a PoissonSampler.
  const std::optional<PoissonDraw>& poisson() const { return samples_.poisson; }
  /// Where a sample stood in the whole batch, of which this may be a slice.
  Index position(Index sample) const {
    if (sample < 0 || sample >= size())
      detail::fail<ValueError>("position: a batch of ", size(), " has no sample ", sample);
    return first_position_ + sample;
  }

  /// `count` samples from `start` on, sharing the elements. It may be empty.
  Batch slice(Index start, Index count) const {
    if (start < 0 || count < 0 || count > size() - start) {
      detail::fail<ValueError>("slice: a batch of ", size(), " does not have ", count, " samples from ", start, " on");
    }
    const auto cut = [&](const Fields&... field) {
      return Batch(detail::part_of(samples_, start, count),
                   detail::tensor_like<Fields>({detail::value_of(field).array.sliced(0, start, count)})...);
    };
    Batch part = std::apply(cut, fields_);
    part.first_position_ = first_position_ + start;
    return part;
  }

  template <std::size_t Field>
  auto& get() & {
    return std::get<Field>(fields_);
  }
  template <std::size_t Field>
  const auto& get() const& {
    return std::get<Field>(fields_);
  }
  template <std::size_t Field>
  auto&& get() && {
    return std::get<Field>(std::move(fields_));
  }

 private:
  void check_rows(int number, const Dims& dims) const {
    if (dims[0] != size()) {
      detail::fail<ShapeError>("Batch: field ", number, " needs a row for each of ", size(), " samples, but is ", dims);
    }
  }

  Selection samples_;
  std::tuple<Fields...> fields_;
  Index first_position_ = 0;
};

}  // namespace data

namespace detail {

/// The field that holds the rows of `X` on `Device`.
template <AnyTensor X, AnyDevice Device>
using FieldOn = Tensor<WithExtent<ShapeOf<X>, 0, dyn>, ElementOf<X>, Device>;

template <AnyDevice Device, AnyTensor X>
FieldOn<X, Device> field_on(Device device, const X& rows) {
  Array array = value_of(rows).array;
  if constexpr (!std::same_as<DeviceOf<X>, Cpu> || !std::same_as<Device, Cpu>) {
    if (&array.memory() != &device.memory()) {
      array = contiguous<ElementOf<X>>(rows.device(), array).copied_to(device.memory());
    }
  }
  return tensor_like<FieldOn<X, Device>>({std::move(array)});
}

/// `fields` is a tuple or a pair of tensors.
template <AnyDevice Device, class Fields>
auto batch_on(Device device, const data::Selection& samples, const Fields& fields) {
  return std::apply([&](const auto&... rows) { return data::Batch(samples, field_on(device, rows)...); }, fields);
}

}  // namespace detail
}  // namespace sampan

template <class... Fields>
struct std::tuple_size<sampan::data::Batch<Fields...>> : std::integral_constant<std::size_t, sizeof...(Fields)> {};

template <std::size_t Field, class... Fields>
struct std::tuple_element<Field, sampan::data::Batch<Fields...>> : std::tuple_element<Field, std::tuple<Fields...>> {};
