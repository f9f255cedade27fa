// What a sampler is, and the two plain orders.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sampan/core/error.hpp>
#include <sampan/core/random.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <span>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// A loader offers it for the order that ranks share, and a sampler that deals to ranks leaves the seed that it took.
struct ShardSeed {
  enum class Kind : std::uint8_t {
    own,     ///< this process stated it, and another rank may have another
    common,  ///< every rank has it
    forced,  ///< it overrides even a Shard's, to find the order of a saved run
  };

  std::optional<std::uint64_t> taken() const { return is_taken ? std::optional(value) : std::nullopt; }

  std::uint64_t value = 0;
  Kind kind = Kind::common;
  bool is_taken = false;
};

}  // namespace detail

namespace data {

/// All that a sampler's choice may depend on. Samplers keep no position, so a loader can resume from a few numbers.
struct Epoch {
  std::uint64_t seed = 0;
  Index number = 0;
  /// The loader's, for Distributed and CurriculumSampler. It is valid only during the call that got this Epoch.
  detail::ShardSeed* shard_seed = nullptr;
};

/// Says that each of `samples` joined a batch independently and secretly, with the probability `rate`.
struct PoissonDraw {
  Index samples = 0;
  double rate = 0;
  std::uint64_t series = 0;  ///< a secret number that one sampler's batches share
  Index number = 0;          ///< rises from each batch of the series to the next

  friend bool operator==(const PoissonDraw&, const PoissonDraw&) = default;
};

/// Some samples of a data set, in order.
struct Selection {
  std::vector<Index> indices;
  /// How many of the last ones are repeats that only even out a size.
  Index fillers = 0;
  /// Set by PoissonSampler, for optim::Dpsgd.
  std::optional<PoissonDraw> poisson = std::nullopt;
  /// Set by CurriculumSampler: each metric's difficulty when these were drawn.
  std::vector<Index> difficulties{};

  Index size() const { return static_cast<Index>(indices.size()); }

  friend bool operator==(const Selection&, const Selection&) = default;
};

/// Puts the samples of an epoch in order.
template <class S>
concept AnySampler = requires(const S& sampler, const Epoch& epoch) {
  { sampler.order(epoch) } -> std::same_as<Selection>;
};

/// Lists the batches of an epoch. The result must depend only on the epoch's `seed` and `number`, as Sampan's random
/// operations do when the loader makes the call. A batch may be empty; its fields then have no rows, and the other
/// extents of sample 0. With `check_dataset_size(Index) const`, a sampler can refuse a data set that it was not made
/// for.
template <class S>
concept AnyBatchSampler = requires(const S& sampler, const Epoch& epoch) {
  { sampler.batches(epoch) } -> std::same_as<std::vector<Selection>>;
};

}  // namespace data

namespace detail {

/// Keeps apart the streams that come from a loader's one seed.
enum class LoaderDraw : std::uint8_t { shuffle, sampler, sample, gather, hook, weighted, buckets, buffer, curriculum };

RandomState random_for(const data::Epoch& epoch, LoaderDraw use);
std::uint64_t random_word(const RandomState& state, Index major = 0, Index minor = 0);

inline Index checked_count(const char* what, std::integral auto count, Index least) {
  // An unsigned count that has wrapped around shows as negative.
  const auto value = static_cast<Index>(count);
  if (value < least) fail<ValueError>(what, " must be ", least, " or more, but is ", value);
  return value;
}

/// The part of `whole` from `start` on, with the fillers that fall into it.
data::Selection part_of(const data::Selection& whole, Index start, Index count);

[[noreturn]] void refuse_fillers(const data::Selection& samples);

/// Refuses a sampler's `count` of something, of which it needs one for each of a data set's `samples`.
void require_one_each(const char* sampler, const char* what, Index count, Index samples, const char* remedy = "");
void require_dataset_size(const char* sampler, Index size, Index samples);

/// Lets a sampler refuse a data set that it was not made for.
template <class Sampler>
void check_sampler([[maybe_unused]] const Sampler& sampler, [[maybe_unused]] Index samples) {
  if constexpr (requires { sampler.check_dataset_size(samples); }) sampler.check_dataset_size(samples);
}

/// The generator of a sampler that draws one number after another.
class Draws {
 public:
  Draws(const data::Epoch& epoch, LoaderDraw use, Index series = 0);

  /// The remainder of a 64-bit word is biased by less than limit / 2^64.
  Index below(Index limit) { return static_cast<Index>(word() % static_cast<std::uint64_t>(limit)); }
  /// In [0, 1).
  double real() { return static_cast<double>(word() >> 11) * 0x1p-53; }

  template <class Item>
  void shuffle(std::span<Item> items) {
    for (Index left = std::ssize(items); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t word();

  RandomStream stream_;
  Index series_;
  Index drawn_ = 0;
};

/// Appends fillers up to `size`: the first samples of `source`, over and over.
void fill_up(data::Selection& selection, Index size, const data::Selection& source);

/// A sampler around another one, whose state it saves if that has any.
template <class Sampler>
class AroundSampler {
 public:
  void check_dataset_size(Index samples) const { check_sampler(inner_, samples); }

  void save_state(StateWriter& writer) const
    requires Stateful<Sampler>
  {
    inner_.save_state(writer);
  }
  void load_state(StateReader& reader)
    requires Stateful<Sampler>
  {
    inner_.load_state(reader);
  }

 protected:
  explicit AroundSampler(Sampler sampler) : inner_(std::move(sampler)) {}

  Sampler inner_;  // NOLINT(*-non-private-member-variables-in-classes)
};

}  // namespace detail

namespace data {

/// The samples from 0 up to `size`, in that order.
class InOrder {
 public:
  explicit InOrder(std::integral auto size) : size_(detail::checked_count("InOrder: the size", size, 0)) {}

  Selection order(const Epoch& /*epoch*/) const;

 private:
  Index size_;
};

/// The samples from 0 up to `size`, in a new order each epoch.
class Shuffle {
 public:
  explicit Shuffle(std::integral auto size) : all_(detail::checked_count("Shuffle: the size", size, 0)) {}

  Selection order(const Epoch& epoch) const;

 private:
  InOrder all_;
};

}  // namespace data
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/samplers.ipp>
#endif
