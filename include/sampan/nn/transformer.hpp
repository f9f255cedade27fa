// The blocks of a transformer.
#pragma once

#include <sampan/nn/activations.hpp>
#include <sampan/nn/attention.hpp>
#include <sampan/nn/dropout.hpp>
#include <sampan/nn/norm.hpp>
#include <sampan/ops/arithmetic.hpp>

namespace sampan {
namespace nn {

/// Options of a transformer's blocks.
struct TransformerOptions {
  bool causal = false;     ///< of the self-attention
  double dropout = 0;      ///< of the attention weights, of the hidden layer, and of what each branch adds
  bool norm_first = true;  ///< x + f(norm(x)), as in GPT-2; otherwise norm(x + f(x)), as in BERT
  double epsilon = 1e-5;   ///< of the norms
  bool bias = true;
};

}  // namespace nn

namespace detail {

/// What the two kinds of block share.
template <Index Width, Index Heads, Index Hidden, class Activation, AnyDevice Device, Floating T>
class TransformerBranches {
 public:
  nn::MultiheadAttention<Width, Heads, Device, T> self_attn;
  nn::Linear<Width, Hidden, Device, T> linear1;
  nn::Linear<Hidden, Width, Device, T> linear2;
  nn::LayerNorm<Width, Device, T> norm1;
  nn::LayerNorm<Width, Device, T> norm2;
  nn::Dropout dropout;
  Activation activation{};

 protected:
  TransformerBranches(Index width, Index heads, Index hidden, const nn::TransformerOptions& options)
      : self_attn(width, heads, {.causal = options.causal, .dropout = options.dropout, .bias = options.bias}),
        linear1(width, hidden, {.bias = options.bias}),
        linear2(hidden, width, {.bias = options.bias}),
        norm1(width, {.epsilon = options.epsilon, .bias = options.bias}),
        norm2(norm1),
        dropout(options.dropout),
        norm_first_(options.norm_first) {}

  template <AnyTensor X, class Branch>
  auto add_branch(const X& x, const nn::LayerNorm<Width, Device, T>& norm, const Branch& branch) const {
    const auto plain = tensor_like<X>(value_of(x));
    const auto sum = tensor_like<X>(value_of(plain + dropout(branch(norm_first_ ? norm(plain) : plain))));
    return norm_first_ ? sum : norm(sum);
  }

  template <AnyTensor X>
  auto add_feed_forward(const X& x, const nn::LayerNorm<Width, Device, T>& norm) const {
    return add_branch(x, norm, [this](const auto& in) { return linear2(dropout(activation(linear1(in)))); });
  }

 private:
  bool norm_first_;
};

}  // namespace detail

namespace nn {

/// Self-attention and then a hidden layer, each added to [batch, length, Width]: a block of an encoder or, if causal,
/// of a GPT. Its parameters have the names of PyTorch's TransformerEncoderLayer.
template <Index Width, Index Heads, Index Hidden, Module Activation = Gelu, AnyDevice Device = Cpu, Floating T = float>
class TransformerBlock : public detail::TransformerBranches<Width, Heads, Hidden, Activation, Device, T> {
  using Base = detail::TransformerBranches<Width, Heads, Hidden, Activation, Device, T>;

 public:
  using Base::activation, Base::dropout, Base::linear1, Base::linear2, Base::norm1, Base::norm2, Base::self_attn;
  SAMPAN_MEMBERS(self_attn, linear1, linear2, norm1, norm2, dropout, activation)

  TransformerBlock()
    requires(Width != dyn && Heads != dyn && Hidden != dyn)
      : TransformerBlock(Width, Heads, Hidden) {}
  explicit TransformerBlock(const TransformerOptions& options)
    requires(Width != dyn && Heads != dyn && Hidden != dyn)
      : TransformerBlock(Width, Heads, Hidden, options) {}
  /// For sizes that are `dyn`.
  TransformerBlock(Index width, Index heads, Index hidden, const TransformerOptions& options = {})
      : Base(width, heads, hidden, options) {}

  /// With a mask, as for MultiheadAttention, or without.
  template <AnyTensor X, AnyTensor... Mask>
  auto operator()(const X& x, const Mask&... mask) const {
    return this->add_feed_forward(this->add_branch(x, norm1, [&](const auto& in) { return self_attn(in, mask...); }),
                                  norm2);
  }
};

/// A TransformerBlock that also attends to an encoder's output. Its parameters have the names of PyTorch's
/// TransformerDecoderLayer. Most decoders need `{.causal = true}`.
template <Index Width, Index Heads, Index Hidden, Module Activation = Gelu, AnyDevice Device = Cpu, Floating T = float>
class TransformerDecoderBlock : public detail::TransformerBranches<Width, Heads, Hidden, Activation, Device, T> {
  using Base = detail::TransformerBranches<Width, Heads, Hidden, Activation, Device, T>;

 public:
  using Base::activation, Base::dropout, Base::linear1, Base::linear2, Base::norm1, Base::norm2, Base::self_attn;
  MultiheadAttention<Width, Heads, Device, T> multihead_attn;
  LayerNorm<Width, Device, T> norm3;
  SAMPAN_MEMBERS(self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3, dropout, activation)

  explicit TransformerDecoderBlock(const TransformerOptions& options)
    requires(Width != dyn && Heads != dyn && Hidden != dyn)
      : TransformerDecoderBlock(Width, Heads, Hidden, options) {}
  /// For sizes that are `dyn`.
  TransformerDecoderBlock(Index width, Index heads, Index hidden, const TransformerOptions& options)
      : Base(width, heads, hidden, options),
        multihead_attn(width, heads, {.dropout = options.dropout, .bias = options.bias}),
        norm3(norm1) {}

  /// The mask, if there is one, is that of `memory` [batch, its length, Width].
  template <AnyTensor X, AnyTensor Memory, AnyTensor... Mask>
  auto operator()(const X& x, const Memory& memory, const Mask&... mask) const {
    const auto own = this->add_branch(x, norm1, self_attn);
    const auto read =
        this->add_branch(own, norm2, [&](const auto& in) { return multihead_attn.attend(in, memory, mask...); });
    return this->add_feed_forward(read, norm3);
  }
};

}  // namespace nn
}  // namespace sampan
