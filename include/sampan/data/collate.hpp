// Collation: stacking samples into a tensor for each field.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <sampan/data/dataset.hpp>
#include <sampan/data/samplers.hpp>
#include <sampan/tensor/grad_mode.hpp>
#include <sampan/tensor/tensor.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sampan::detail {

/// Copies, in row-major order, the elements of a host array that start at `from` and span the axes from `axis` on.
/// Returns the end of what it wrote. Loaders do not use the copying kernel, which would take the pool from training.
// NOLINTNEXTLINE(misc-no-recursion): as deep as there are axes.
SAMPAN_NOINLINE inline std::byte* pack_elements(std::byte* to, const std::byte* from, const Array& array, int axis) {
  const auto element = static_cast<Index>(size_of(array.dtype()));
  Index run = 1;
  int dense_from = array.rank();
  while (dense_from > axis && array.strides()[dense_from - 1] == run) run *= array.dims()[--dense_from];
  if (dense_from == axis) {
    std::memcpy(to, from, static_cast<std::size_t>(run * element));
    return to + run * element;
  }
  for (Index position = 0; position < array.dims()[axis]; ++position) {
    to = pack_elements(to, from + position * array.strides()[axis] * element, array, axis + 1);
  }
  return to;
}

/// How one field of a sample lies in a batch: its static shape and element type, its extents, and how to write it.
template <class F>
struct FieldLayout {
  static_assert(never<F>, "a sample must be a tensor, a number, a std::array of numbers, or a tuple or pair of those");
};

template <class F>
  requires Element<F> || std::integral<F>
struct FieldLayout<F> {
  using ShapeType = Shape<>;
  using ElementType = std::conditional_t<Element<F>, F, std::int64_t>;

  static Dims dims(F /*number*/) { return {}; }
  static ElementType* write(ElementType* to, F number) {
    *to = static_cast<ElementType>(number);  // NOLINT(bugprone-signed-char-misuse)
    return to + 1;
  }
};

template <class Item, std::size_t Count>
struct FieldLayout<std::array<Item, Count>> {
  static_assert(!AnyTensor<Item>, "a std::array in a sample holds numbers; put tensors in a tuple");
  using ShapeType = WithNewAxis<typename FieldLayout<Item>::ShapeType, 0, static_cast<Index>(Count)>;
  using ElementType = typename FieldLayout<Item>::ElementType;

  static Dims dims(const std::array<Item, Count>& /*items*/) { return ShapeType::dims(); }
  static ElementType* write(ElementType* to, const std::array<Item, Count>& items) {
    for (const Item& item : items) to = FieldLayout<Item>::write(to, item);
    return to;
  }
};

template <AnyTensor F>
struct FieldLayout<F> {
  static_assert(std::same_as<DeviceOf<F>, Cpu>, "samples stay on the Cpu; give the DataLoader the device");
  using ShapeType = ShapeOf<F>;
  using ElementType = ElementOf<F>;

  static Dims dims(const F& tensor) { return value_of(tensor).dims(); }
  static ElementType* write(ElementType* to, const F& tensor) {
    const Array& array = value_of(tensor).array;
    if (array.size() > 0) pack_elements(reinterpret_cast<std::byte*>(to), array.data<std::byte>(), array, 0);
    return to + array.size();
  }
};

/// One field of a batch, filled row by row so that no sample outlives its turn.
template <class F>
class FieldStack {
  using Layout = FieldLayout<std::remove_cvref_t<F>>;
  using T = typename Layout::ElementType;

 public:
  void push(const F& field, std::size_t number, const data::Selection& samples, Index index) {
    Dims dims;
    try {
      dims = Layout::dims(field).inserted(0, samples.size());
    } catch (...) {
      blame_sample(index);
    }
    if (!rows_.defined()) {
      rows_ = allocate<T>(Cpu{}, dims);
      next_ = rows_.data<T>();
    } else if (dims != rows_.dims()) {
      fail<ShapeError>("DataLoader: field ", number, " is ", dims.without(0), " in sample ", index, " but ",
                       rows_.dims().without(0), " in sample ", samples.indices[0],
                       " of the same batch; pad or crop the samples to one shape");
    }
    next_ = Layout::write(next_, field);
  }

  auto tensor() const { return make_tensor<WithNewAxis<typename Layout::ShapeType, 0, dyn>, T, Cpu>({rows_}); }

 private:
  Array rows_;
  T* next_ = nullptr;
};

template <class>
inline constexpr bool has_fields = false;
template <class... Fields>
inline constexpr bool has_fields<std::tuple<Fields...>> = true;
template <class First, class Second>
inline constexpr bool has_fields<std::pair<First, Second>> = true;

/// References to the fields of a tuple or a pair; anything else is one field.
template <class Sample>
auto fields_of(const Sample& sample) {
  if constexpr (has_fields<Sample>) {
    return std::apply([](const auto&... field) { return std::tie(field...); }, sample);
  } else {
    return std::tie(sample);
  }
}

template <data::Dataset D>
using SampleFields = decltype(fields_of(read_sample(std::declval<D&>(), 0)));

template <data::Dataset D, std::size_t... Field>
auto stack_samples(D& dataset, const data::Selection& samples, const data::Epoch& epoch, Index place,
                   std::index_sequence<Field...> /*fields*/) {
  std::tuple<FieldStack<std::remove_cvref_t<std::tuple_element_t<Field, SampleFields<D>>>>...> stacks;
  for (const Index index : samples.indices) {
    // The place is part of the key so that a sample that is drawn twice is augmented in two ways.
    const PrivateRandom random({.seed = random_word(random_for(epoch, LoaderDraw::sample), index, place++)});
    const auto& sample = read_sample(dataset, index);
    (std::get<Field>(stacks).push(std::get<Field>(fields_of(sample)), Field, samples, index), ...);
  }
  return std::tuple(std::get<Field>(stacks).tensor()...);
}

/// A tuple of tensors with a row for each of `samples`, the first of which is the epoch's sample number `place`.
/// The result depends on the arguments alone, not on the thread or on what was collated before.
template <data::Dataset D>
auto collate(D& dataset, const data::Selection& samples, data::Epoch epoch, Index place) {
  const NoGrad no_grad;
  // A sample's place tells of the samples before it, so in private training its augmentation must be secret too.
  if (samples.poisson) epoch.seed ^= samples.poisson->series;
  if constexpr (data::GatheringDataset<D>) {
    const PrivateRandom random({.seed = random_word(random_for(epoch, LoaderDraw::gather), samples.indices[0], place)});
    const auto rows = dataset.gather(std::span<const Index>(samples.indices));
    return std::apply([](const AnyTensor auto&... field) { return std::tuple(field.detach()...); }, fields_of(rows));
  } else {
    return stack_samples(dataset, samples, epoch, place,
                         std::make_index_sequence<std::tuple_size_v<SampleFields<D>>>{});
  }
}

}  // namespace sampan::detail
