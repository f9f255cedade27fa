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

  std::vector<Selection> batches(const Epoch& epoch) const;
  void check_dataset_size(Index samples) const { detail::require_dataset_size("PoissonSampler", size_, samples); }

  /// Saves nothing of the key or the batches. Without a seed, a resumed run draws other batches, which are as good.
  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  /// The gaps between members are geometric, so the work grows with the batch and not with the data set.
  Selection draw(Index number) const;

  Index size_;
  Index batch_size_;
  std::optional<std::uint64_t> seed_;
  detail::SecretKey key_;
};

}  // namespace sampan::data

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/poisson_sampler.ipp>
#endif
