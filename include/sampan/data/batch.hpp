// A batch: its fields, and which samples they came from.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <sampan/data/batch_fields.hpp>
#include <sampan/data/fields.hpp>
#include <sampan/data/samplers.hpp>
#include <span>
#include <tuple>
#include <utility>

namespace sampan {
namespace data {

/// A tensor whose first axis counts samples, a ragged tensor, or a std::vector, which stays on the host.
template <class F>
concept BatchField = detail::RowTensor<F> || AnyRagged<F> || detail::is_std_vector<F>;

/// Fields with a row for each sample. It unpacks like a tuple, `auto [x, y] = batch;`, and copies share the elements.
/// One that has fillers gives its fields only through real() or with_fillers().
template <BatchField... Fields>
class Batch {
 public:
  Batch(Selection samples, Fields... fields) : samples_(std::move(samples)), fields_(std::move(fields)...) {
    if (fillers() < 0 || fillers() > size()) {
      detail::fail<ValueError>("Batch: ", size(), " samples cannot include ", fillers(), " fillers");
    }
    int number = 0;
    std::apply([&](const auto&... field) { (check_rows(number++, detail::field_dims(field)), ...); }, fields_);
  }

  /// The number of samples, fillers included.
  Index size() const { return samples_.size(); }
  /// How many of the last samples are repeats that only even out a size. See real().
  Index fillers() const { return samples_.fillers; }
  /// Each sample's index in the data set.
  std::span<const Index> indices() const { return samples_.indices; }
  /// How it was drawn, if it is a whole batch of a PoissonSampler.
  const std::optional<PoissonDraw>& poisson() const { return samples_.poisson; }
  /// From a CurriculumSampler: the difficulty of each of its metrics when this batch was drawn.
  std::span<const Index> difficulties() const { return samples_.difficulties; }

  /// Where a sample stood in the whole batch, of which this may be a slice.
  Index position(Index sample) const {
    if (sample < 0 || sample >= size())
      detail::fail<ValueError>("position: a batch of ", size(), " has no sample ", sample);
    return first_position_ + sample;
  }

  /// The samples from `start` to before `stop`, sharing the elements. It may be empty.
  Batch slice(Index start, Index stop) const {
    if (start < 0 || stop < start || stop > size()) {
      detail::fail<ValueError>("slice: a batch of ", size(), " does not have the samples from ", start, " to ", stop);
    }
    const Index count = stop - start;
    const auto cut = [&](const Fields&... field) {
      return Batch(detail::part_of(samples_, start, count), detail::field_rows(field, start, count)...);
    };
    Batch part = std::apply(cut, fields_);
    part.first_position_ = first_position_ + start;
    part.shows_fillers_ = shows_fillers_;
    return part;
  }

  /// The batch without its fillers. An optimizer's `minimize(model, batch, loss_of)` takes this by itself.
  Batch real() const { return fillers() == 0 ? *this : slice(0, size() - fillers()); }

  /// The same batch, which unpacks with its fillers' rows, for a loop that leaves them out by fillers() or mask().
  Batch with_fillers() const {
    Batch whole = *this;
    whole.shows_fillers_ = true;
    return whole;
  }

  /// True for each sample that is no filler: weights for `mean_loss`, where the shapes must stay the same.
  template <AnyDevice Device = Cpu>
  Tensor<Shape<dyn>, bool, Device> mask(Device device = {}) const {
    auto flags = Tensor<Shape<dyn>, bool>::zeros({size()});
    std::fill_n(flags.mutable_data(), size() - fillers(), true);
    return detail::field_on(device, flags);
  }

  /// One of `parts` slices that cover the batch in order, and whose sizes differ by at most one.
  Batch share(Index part, Index parts) const {
    if (part < 0 || part >= parts) detail::fail<ValueError>("share: of ", parts, " parts, none is number ", part);
    const auto start_of = [&](Index number) { return size() / parts * number + std::min(number, size() % parts); };
    return slice(start_of(part), start_of(part + 1));
  }

  /// The same batch on a device. Fields that are there already are shared.
  template <AnyDevice Device>
  auto on(Device device) const {
    const auto place = [&](const Fields&... field) {
      return Batch<decltype(detail::field_on(device, field))...>(samples_, detail::field_on(device, field)...);
    };
    auto placed = std::apply(place, fields_);
    placed.first_position_ = first_position_;
    placed.shows_fillers_ = shows_fillers_;
    return placed;
  }

  const std::tuple<Fields...>& fields() const {
    check_unpacking();
    return fields_;
  }

  template <std::size_t Field>
  auto& get() & {
    check_unpacking();
    return std::get<Field>(fields_);
  }
  template <std::size_t Field>
  const auto& get() const& {
    check_unpacking();
    return std::get<Field>(fields_);
  }
  template <std::size_t Field>
  auto&& get() && {
    check_unpacking();
    return std::get<Field>(std::move(fields_));
  }

 private:
  void check_unpacking() const {
    if (fillers() > 0 && !shows_fillers_) detail::refuse_fillers(samples_);
  }

  void check_rows(int number, const Dims& dims) const {
    if (dims[0] != size()) {
      detail::fail<ShapeError>("Batch: field ", number, " needs a row for each of ", size(), " samples, but is ", dims);
    }
  }

  Selection samples_;
  std::tuple<Fields...> fields_;
  Index first_position_ = 0;
  bool shows_fillers_ = false;

  template <BatchField...>
  friend class Batch;
};

}  // namespace data

namespace detail {

/// Anything but a batch passes as it is.
template <class Batch>
decltype(auto) without_fillers(const Batch& batch) {
  if constexpr (requires { batch.fillers(), batch.real(); }) {
    return batch.real();
  } else {
    return batch;
  }
}

/// `fields` is anything that fields_of takes apart.
template <class Fields>
auto host_batch(const data::Selection& samples, const Fields& fields) {
  return std::apply([&](const auto&... rows) { return data::Batch(samples, field_on(Cpu{}, rows)...); },
                    fields_of(fields));
}

}  // namespace detail
}  // namespace sampan

template <class... Fields>
struct std::tuple_size<sampan::data::Batch<Fields...>> : std::integral_constant<std::size_t, sizeof...(Fields)> {};

template <std::size_t Field, class... Fields>
struct std::tuple_element<Field, sampan::data::Batch<Fields...>> : std::tuple_element<Field, std::tuple<Fields...>> {};
