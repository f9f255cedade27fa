// A language model with GPT-2's architecture (Radford and others, 2019).
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <sampan/nn/embedding.hpp>
#include <sampan/nn/module_list.hpp>
#include <sampan/nn/transformer.hpp>
#include <span>
#include <vector>

namespace sampan {
namespace models {

/// Options of a Gpt.
struct GptOptions {
  Index vocabulary_size = 0;  ///< it must be given
  Index context = 128;        ///< the most tokens that it reads at once
  Index width = 256;
  Index heads = 4;
  Index layers = 4;
  double dropout = 0;
};

/// Options of Gpt::generate.
struct SamplingOptions {
  double temperature = 1;  ///< zero takes the likeliest token
  Index top_k = 0;         ///< how many of the likeliest can be drawn; zero is all
};

}  // namespace models

namespace detail {

std::int64_t sample_token(std::vector<float> logits, const models::SamplingOptions& options);

}  // namespace detail

namespace models {

/// Token ids [batch, length] to the logits of each next token, [batch, length, vocabulary]. The table of the tokens
/// is the output layer's weight too.
template <AnyDevice Device = Cpu, Floating P = float>
class Gpt {
 public:
  using Ids = Tensor<Shape<dyn, dyn>, std::int64_t, Device>;

  nn::Embedding<dyn, dyn, Device, P> tokens;
  nn::Embedding<dyn, dyn, Device, P> positions;
  nn::Dropout dropout;
  nn::ModuleList<nn::TransformerBlock<dyn, dyn, dyn, nn::GeluTanh, Device, P>> blocks;
  nn::LayerNorm<dyn, Device, P> norm;
  SAMPAN_MEMBERS(tokens, positions, dropout, blocks, norm)

  explicit Gpt(const GptOptions& options)
      : tokens(options.vocabulary_size, options.width),
        positions(options.context, options.width),
        dropout(options.dropout),
        blocks(options.layers, options.width, options.heads, 4 * options.width,
               nn::TransformerOptions{.causal = true, .dropout = options.dropout}),
        norm(options.width),
        options_(options) {
    for_each_parameter(*this, [&](const std::string& name, auto& parameter) {
      // Those that add to the residual stream start smaller, so that its variance does not grow with the depth.
      const bool adds = name.ends_with("out_proj.weight") || name.ends_with("linear2.weight");
      const double deviation = adds ? 0.02 / std::sqrt(2 * static_cast<double>(options.layers)) : 0.02;
      if (parameter.rank == 2) nn::init::normal(parameter, 0, deviation);
      if (name.ends_with("bias")) parameter.fill(0);
    });
  }

  const GptOptions& options() const { return options_; }

  auto operator()(const Ids& ids) const { return logits(ids); }

  /// The same, computed in `T`: `net.logits<bfloat16>(ids)`.
  template <Floating T = P>
  auto logits(const Ids& ids) const {
    return linear(features<T>(ids), tokens.weight);
  }

  /// What the output layer reads: [batch, length, width].
  template <Floating T = P>
  auto features(const Ids& ids) const {
    const Index length = ids.template extent<1>();
    if (length > options_.context) {
      detail::fail<ShapeError>("Gpt: its context is ", options_.context, " tokens, but got ", ids.dims());
    }
    return norm(blocks(dropout(cast<T>(tokens(ids) + slice<0>(positions.weight, 0, length)))));
  }

  /// `count` tokens to follow the prompt. Each reads as many before it as the context holds. Call nn::eval first. No
  /// keys or values are cached, so each token costs a pass over its context.
  std::vector<std::int64_t> generate(std::span<const std::int64_t> prompt, Index count,
                                     const SamplingOptions& sampling = {}) const {
    if (prompt.empty() || count < 0 || detail::is_nan(sampling.temperature) || sampling.temperature < 0 ||
        sampling.top_k < 0) {
      detail::fail<ValueError>("Gpt: generate needs a prompt, and a count, a temperature and a top_k of 0 or more");
    }
    const NoGrad no_grad;
    std::vector<std::int64_t> text(prompt.begin(), prompt.end());
    for (Index made = 0; made < count; ++made) {
      const Index length = std::min<Index>(std::ssize(text), options_.context);
      const Tensor<Shape<dyn, dyn>, std::int64_t> window(text.data() + text.size() - length, {1, length});
      const auto last = select<1>(features(to_device(window, tokens.weight.device())), -1);
      text.push_back(detail::sample_token(cast<float>(linear(last, tokens.weight)).to_vector(), sampling));
    }
    return {text.end() - count, text.end()};
  }

 private:
  GptOptions options_;
};

}  // namespace models
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/models/impl/gpt.ipp>
#endif

#include <sampan/core/end_header.inc>
