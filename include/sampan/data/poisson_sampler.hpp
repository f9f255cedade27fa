// The sampling that differential privacy's accounting assumes.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sampan/core/secure_random.hpp>
#include <sampan/data/samplers.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <vector>

namespace sampan::data {

/// Options of a PoissonSampler.
struct PoissonOptions {
  /// Makes the batches repeatable, for tests and exact resumption. Whoever knows or guesses it knows every batch, and
  /// the privacy guarantee does not hold against them. By default a secret key comes from the operating system.
  std::optional<std::uint64_t> seed = std::nullopt;
};

/// Each of `size` samples joins each batch independently, with the probability batch_size / size, so batches vary in
/// size and can be empty. An epoch has size / batch_size of them, rounded up. It ignores the loader's seed.
class PoissonSampler {
 public:
  // Inlined, its copy of an empty seed makes GCC 12 warn of uninitialised memory.
  SAMPAN_NOINLINE PoissonSampler(std::integral auto size, std::integral auto batch_size,
                                 const PoissonOptions& options = {})
      : size_(detail::checked_count("PoissonSampler: the size", size, 1)),
        batch_size_(detail::checked_count("PoissonSampler: the batch size", batch_size, 1)),
        seed_(options.seed),
        key_(detail::secret_key(seed_, detail::SecretUse::sampling)) {
    if (batch_size_ > size_) {
      detail::fail<ValueError>("PoissonSampler: the batch size can be at most the ", size_, " samples, but is ",
                               batch_size_);
    }
  }

  /// The expected size.
  Index batch_size() const { return batch_size_; }
  double rate() const { return static_cast<double>(batch_size_) / static_cast<double>(size_); }

  std::vector<Selection> batches(const Epoch& epoch) const {
    const Index count = detail::divide_up(size_, batch_size_);
    std::vector<Selection> all;
    all.reserve(static_cast<std::size_t>(count));
    for (Index batch = 0; batch < count; ++batch) all.push_back(draw(epoch.number * count + batch));
    return all;
  }

  /// Saves nothing of the key or the batches. Without a seed, a resumed run draws other batches, which are as good.
  void save_state(StateWriter& writer) const { writer.integer("size", size_); }
  void load_state(StateReader& reader) {
    if (const Index saved = reader.integer("size"); saved != size_) {
      detail::fail<IoError>("the PoissonSampler was saved with a size of ", saved, ", but this one has ", size_);
    }
    // With its old key, a run that goes back to a checkpoint would train on the same batches twice.
    reader.on_commit([this, key = detail::secret_key(seed_, detail::SecretUse::sampling)] { key_ = key; });
  }

 private:
  /// The gaps between members are geometric, so the work grows with the batch and not with the data set.
  Selection draw(Index number) const {
    const auto stream = static_cast<std::uint64_t>(number) + 1;  // stream 0 gives the series its name
    Selection chosen{.indices = {},
                     .poisson = PoissonDraw{size_, rate(), detail::chacha20(key_, 0, 0).wide(0), number}};
    const double log_miss = std::log1p(-rate());
    Index next = 0;
    for (std::uint64_t position = 0;; ++position) {
      const detail::SecretBlock block = detail::chacha20(key_, stream, position);
      for (int word = 0; word < 8; ++word) {
        const double gap = batch_size_ == size_ ? 0 : std::log(detail::above_zero(block.wide(word))) / log_miss;
        if (gap >= static_cast<double>(size_ - next)) return chosen;
        next += static_cast<Index>(gap);
        chosen.indices.push_back(next++);
      }
    }
  }

  Index size_;
  Index batch_size_;
  std::optional<std::uint64_t> seed_;
  detail::SecretKey key_;
};

}  // namespace sampan::data
