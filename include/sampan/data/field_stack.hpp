// Collation: gathering samples into the fields of a batch.
#pragma once

#include <concepts>
#include <cstddef>
#include <ranges>
#include <sampan/data/dataset.hpp>
#include <sampan/data/field_layout.hpp>
#include <sampan/data/fields.hpp>
#include <sampan/data/samplers.hpp>
#include <sampan/data/sequence_fields.hpp>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Which field of which sample is being added, for messages.
struct FieldOrigin {
  const char* caller;
  std::size_t field;
  Index sample;
  const data::Selection& batch;
};

/// Calls `body`, and names the sample in whatever it throws.
template <class Body>
decltype(auto) for_sample(const char* caller, Index index, const Body& body) {
  try {
    return body();
  } catch (...) {
    blame_sample(caller, index);
  }
}

/// One field of a batch, filled row by row so that no sample outlives its turn.
template <class F>
class FieldStack {
  using Layout = FieldLayout<F>;
  using T = typename Layout::ElementType;

 public:
  explicit FieldStack(Index /*samples*/) {}

  void push(const F& field, const FieldOrigin& origin) {
    const Dims dims =
        for_sample(origin.caller, origin.sample, [&] { return Layout::dims(field).inserted(0, origin.batch.size()); });
    if (!rows_.defined()) {
      rows_ = allocate<T>(Cpu{}, dims);
      next_ = rows_.data<T>();
    } else if (dims != rows_.dims()) {
      fail<ShapeError>(origin.caller, ": field ", origin.field, " is ", dims.without(0), " in sample ", origin.sample,
                       " but ", rows_.dims().without(0), " in sample ", origin.batch.indices[0],
                       " of the same batch; give them one shape, or mark them as data::Sequence or data::Padded");
    }
    next_ = Layout::write(next_, field);
  }

  auto finish() const { return make_tensor<WithNewAxis<typename Layout::ShapeType, 0, dyn>, T, Cpu>({rows_}); }

 private:
  Array rows_;
  T* next_ = nullptr;
};

template <class F>
concept TextField = std::convertible_to<const F&, std::string_view>;

template <TextField F>
struct FieldStack<F> {
  explicit FieldStack(Index samples) { texts.reserve(static_cast<std::size_t>(samples)); }
  void push(const F& field, const FieldOrigin& /*origin*/) { texts.emplace_back(std::string_view(field)); }
  std::vector<std::string> finish() { return std::move(texts); }

  std::vector<std::string> texts;
};

template <class F>
concept RangeField = std::ranges::sized_range<F> && !is_std_array<F> && !std::is_array_v<F> && !TextField<F>;

template <RangeField F>
struct FieldStack<F> {
  explicit FieldStack(Index samples) : buffer(samples) {}
  void push(const F& field, const FieldOrigin& origin) {
    for_sample(origin.caller, origin.sample, [&] { buffer.push(field); });
  }
  auto finish() const { return buffer.ragged(); }

  SequenceBuffer<F> buffer;
};

template <class X>
struct FieldStack<data::Sequence<X>> {
  explicit FieldStack(Index samples) : buffer(samples) {}
  void push(const data::Sequence<X>& field, const FieldOrigin& origin) {
    for_sample(origin.caller, origin.sample, [&] { buffer.push(field.items()); });
  }
  auto finish() const { return buffer.ragged(); }

  SequenceBuffer<X> buffer;
};

template <class X>
struct FieldStack<data::Padded<X>> {
  explicit FieldStack(Index samples) : buffer(samples) {}
  void push(const data::Padded<X>& field, const FieldOrigin& origin) {
    if (!options) options = field.options();
    for_sample(origin.caller, origin.sample, [&] {
      check_padding<typename SequenceLayout<X>::ElementType>(field.options(), *options);
      buffer.push(field.items());
      if (buffer.last_length() <= options->length.value_or(buffer.last_length())) return;
      fail<ShapeError>("field ", origin.field, " has ", buffer.last_length(), " items, but is to be padded to ",
                       *options->length);
    });
  }
  auto finish() const { return buffer.padded(*options); }

  SequenceBuffer<X> buffer;
  std::optional<RaggedPaddingOptions> options;  ///< the first sample's
};

/// The samples of one batch. `read(slot)` gives the one for `samples.indices[slot]`, maybe as a reference. What is made
/// of them depends on these members alone, not on the thread or on earlier batches.
template <class Read>
struct Drawn {
  using Sample = std::remove_cvref_t<std::invoke_result_t<const Read&, Index>>;
  static constexpr const char* caller = "DataLoader";

  const data::Selection& samples;
  data::Epoch epoch;
  Index place;  ///< of the first sample in the epoch
  Read read;

  /// Calls `use(sample, index)` for each.
  template <class Use>
  void for_each(const Use& use) const {
    for (Index slot = 0; slot < samples.size(); ++slot) {
      const Index index = samples.indices[slot];
      // The place is part of the key so that a sample that is drawn twice is augmented in two ways.
      const PrivateRandom random({.seed = random_word(random_for(epoch, LoaderDraw::sample), index, place + slot)});
      use(for_sample(caller, index, [&]() -> decltype(auto) { return read(slot); }), index);
    }
  }

  /// For a function that sees the whole batch.
  RandomState random(LoaderDraw use) const {
    return {.seed = random_word(random_for(epoch, use), samples.indices[0], place)};
  }
};

template <class Samples, std::size_t... Field>
auto stack_fields(const Samples& drawn, std::index_sequence<Field...> /*fields*/) {
  using Fields = decltype(fields_of(std::declval<const typename Samples::Sample&>()));
  std::tuple<FieldStack<std::remove_cvref_t<std::tuple_element_t<Field, Fields>>>...> stacks(
      (static_cast<void>(Field), drawn.samples.size())...);
  drawn.for_each([&](const auto& sample, Index index) {
    const auto fields = fields_of(sample);
    (std::get<Field>(stacks).push(std::get<Field>(fields), {Samples::caller, Field, index, drawn.samples}), ...);
  });
  return std::tuple{std::get<Field>(stacks).finish()...};
}

/// A tuple of fields with a row for each sample. `drawn` is a Drawn, or like one.
template <class Samples>
auto stack_samples(const Samples& drawn) {
  using Fields = decltype(fields_of(std::declval<const typename Samples::Sample&>()));
  return stack_fields(drawn, std::make_index_sequence<std::tuple_size_v<Fields>>{});
}

}  // namespace sampan::detail
