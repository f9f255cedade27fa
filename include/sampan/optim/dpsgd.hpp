// Differentially private gradients.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <sampan/core/secure_random.hpp>
#include <sampan/data/batch.hpp>
#include <sampan/optim/clipped_sum.hpp>
#include <sampan/optim/policy.hpp>
#include <sampan/optim/rdp_accountant.hpp>
#include <sampan/tensor/loss.hpp>
#include <sampan/tensor/members.hpp>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {
class PrivateGradients;
}

namespace optim {

/// g = (sum of gᵢ min(1, max_norm / |gᵢ|) + noise) / expected batch size, where gᵢ is one example's gradient over all
/// parameters, and each element's noise is normal with the deviation noise_multiplier * max_norm. It goes with any
/// rule. It needs `minimize(model, batch, loss_of)` and the batches of a data::PoissonSampler.
///
/// A step costs as much as a batch of one for each example. Rows of an embedding that no example used get noise too. An
/// example whose gradient is not finite is an error, or is left out under SkipNonFinite. The sampling, the noise and
/// the dropout masks come from ChaCha20. No key is saved, so a resumed run draws others.
///
/// It refuses batch norm, a LossScaler, a captured step, a slice of a batch or one that is used again, a forward pass
/// that writes to a buffer, a buffer that is not declared public, and parameters of several types or on several
/// devices. Paddle's operator of this name is another thing: it clips the whole batch's gradient, and gives no privacy.
struct Dpsgd {
  static constexpr Stage stage = Stage::per_example;
  static constexpr std::string_view name = "dpsgd";
  using Engine = detail::PrivateGradients;

  double max_norm = 1;
  double noise_multiplier = 1;
  /// Makes the noise repeatable, for tests and exact resumption. Whoever knows or guesses it can take the noise out
  /// again. By default each step takes a new key from the operating system.
  std::optional<std::uint64_t> seed = std::nullopt;

  void validate() const;
};

}  // namespace optim

namespace detail {

/// What an optimizer with Dpsgd runs in place of one forward and one backward pass.
class PrivateGradients {
 public:
  template <Module M>
  PrivateGradients(const optim::Dpsgd& settings, M& module) : settings_(settings), buffers_(checked_buffers(module)) {}

  /// Leaves the private gradient in each leaf that is not frozen, and returns the batch's mean loss, which is not
  /// private. `backward(loss)` gives the leaves their gradients. If it throws, they hold none and no step is counted.
  /// An example whose gradient is not finite is left out if it `skips`, and otherwise makes the sum so too.
  template <class Model, class Batch, class LossFunction, class Backward>
  auto leave_gradients(std::span<Leaf* const> leaves, Model& model, const Batch& batch, LossFunction&& loss_of,
                       bool skips, const Backward& backward) {
    static_assert(
        requires { batch.poisson(); }, "Dpsgd needs a data::Batch from a DataLoader with a data::PoissonSampler");
    using Result = decltype(loss_of(model, batch).detach());
    static_assert(Result::rank == 0, "minimize needs a scalar loss: reduce it with mean_loss, mean or sum");
    using T = ElementOf<Result>;
    using C = Compute<T>;

    const data::PoissonDraw draw = admitted(batch.poisson());
    ClippedSum<C, DeviceOf<Result>> sum(trainable(leaves), settings_.max_norm, skips);
    std::vector<WatchedBuffer> buffers = buffers_;
    if constexpr (Module<Model>) {
      for (WatchedBuffer& buffer : checked_buffers(model)) buffers.push_back(std::move(buffer));
    }
    watch(buffers);

    const SecretKey key = secret_key(settings_.seed, SecretUse::noise, static_cast<std::uint64_t>(accountant_.steps()));
    const auto device = sum.device();
    const Array one = filled<T>(device, {}, 1);
    const Array losses = zeros<C>(device, {});
    const Array weights = zeros<C>(device, {});
    try {
      for (Index example = 0; example < batch.size(); ++example) {
        // With masks that anyone can work out, one example would also change those of the examples after it.
        const PrivateRandom random({.seed = chacha20(key, mask_stream, static_cast<std::uint64_t>(example)).wide(0)});
        const Batch alone = batch.slice(example, example + 1);
        const auto loss = loss_of(model, alone);
        check_unwritten(buffers);
        backward(loss);
        sum.add_example();

        Array weight = one;  // NOLINT(performance-unnecessary-copy-initialization): changed for some types of loss
        if constexpr (is_loss<Result>) weight = value_of(loss.weight()).array;
        Mapper<C, C, C, T, T>::into(device, losses, AddScaledTerm{}, losses, value_of(loss).array, weight);
        Mapper<C, C, C, T, T>::into(device, weights, AddScaledTerm{}, weights, one, weight);
      }
      const auto scalar = [&](const Array& array) { return tensor_like<Result>({converted<T, C>(device, array)}); };
      const auto mean = scalar(map<C>(device, {}, functor::DivideOrZero{}, losses, weights));
      sum.deliver(key, settings_.noise_multiplier * settings_.max_norm, draw.rate * static_cast<double>(draw.samples));
      accountant_.add(draw.rate, settings_.noise_multiplier);
      last_drawn_[draw.series] = draw.number;
      if constexpr (is_loss<Result>) {
        return Result(mean, scalar(weights));
      } else {
        return Result(mean);
      }
    } catch (...) {
      for (Leaf* leaf : leaves) leaf->clear_gradient();
      undo_writes(buffers);
      throw;
    }
  }

  void declare_public(std::string_view pattern) { public_patterns_.emplace_back(pattern); }

  double epsilon(double delta) const;

  const optim::RdpAccountant& accountant() const { return accountant_; }
  void set_accountant(const optim::RdpAccountant& accountant) { accountant_ = accountant; }

  /// Only the privacy that has been spent: neither a key nor the seed.
  void save_state(StateWriter& writer) const { accountant_.save_state(writer); }
  void load_state(StateReader& reader);

 private:
  struct WatchedBuffer {
    std::string name;
    Array array;
    std::uint64_t version = 0;
    Array before{};  ///< its values when the step began
  };

  /// The streams of the noise are numbered from 0.
  static constexpr std::uint64_t mask_stream = ~std::uint64_t{0};

  template <class M>
  static std::vector<WatchedBuffer> checked_buffers(const M& module) {
    std::vector<WatchedBuffer> buffers;
    detail::visit(module, [&]<class Part>([[maybe_unused]] const std::string& name, [[maybe_unused]] const Part& part) {
      static_assert(
          !MixesExamples<Part>,
          "Dpsgd cannot train a module with batch norm, which mixes the examples of a batch: use nn::LayerNorm");
      if constexpr (is_buffer<Part>) buffers.push_back({name, value_of(part).array});
    });
    return buffers;
  }

  /// Nothing shows where a buffer's values came from, so each must be declared public or hold only zeros or only ones.
  /// Returns the latter.
  std::vector<WatchedBuffer> require_public(const std::vector<WatchedBuffer>& buffers) const;
  void watch(std::vector<WatchedBuffer>& buffers);
  static void undo_writes(const std::vector<WatchedBuffer>& buffers);
  static void check_unwritten(const std::vector<WatchedBuffer>& buffers);
  data::PoissonDraw admitted(const std::optional<data::PoissonDraw>& draw) const;
  static std::vector<Leaf*> trainable(std::span<Leaf* const> leaves);

  optim::Dpsgd settings_;
  std::vector<WatchedBuffer> buffers_;
  std::vector<WatchedBuffer> blank_;  ///< as of the last step, so that a GPU's need not be read again
  std::vector<std::string> public_patterns_;
  optim::RdpAccountant accountant_;
  std::map<std::uint64_t, Index> last_drawn_;  ///< by series
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/dpsgd.ipp>
#endif
