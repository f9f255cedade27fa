// Scaled dot-product attention, in memory that is linear in the length of the sequences.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <sampan/engine/trainer_random.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/dropout.hpp>
#include <sampan/ops/product.hpp>
#include <sampan/ops/ranges.hpp>
#include <sampan/tensor/item_mask.hpp>
#include <vector>

namespace sampan {

/// Options of attention.
struct AttentionOptions {
  /// The last query sees every key, and each query before it one fewer. So earlier keys can come from a cache.
  bool causal = false;
  /// Of the attention weights. Like `dropout`, it knows no eval mode.
  double dropout = 0;
  /// Of the dot products; by default, 1 / sqrt(their length).
  std::optional<double> scale{};
};

namespace diagnostic {
struct AttentionOperand;
struct AttentionBatch;
struct AttentionHeads;
struct AttentionFeatures;
struct AttentionKeyCount;
}  // namespace diagnostic

namespace detail {
template <AnyTensor Query, AnyTensor Key, AnyTensor Values>
auto apply_attention(const Query& query, const Key& key, const Values& value, const Value& mask,
                     const AttentionOptions& options);
}  // namespace detail

/// softmax(scale * query key') value, for tensors of [batch, heads, length, features]. The CPU computes 16-bit input in
/// float. A GPU multiplies it as it is, keeps the scores in float, and rounds the weights to 16 bits.
template <AnyTensor Query, AnyTensor Key, AnyTensor Values>
auto attention(const Query& query, const Key& key, const Values& value, const AttentionOptions& options = {}) {
  return detail::apply_attention(query, key, value, {}, options);
}

/// A query sees only the keys for which `mask`, broadcast to [batch, heads, queries, keys], is true. If there are none,
/// it gives zeros. The result of `item_mask` is taken as [batch, 1, 1, keys].
template <AnyTensor Query, AnyTensor Key, AnyTensor Values, AnyTensor Mask>
auto attention(const Query& query, const Key& key, const Values& value, const Mask& mask,
               const AttentionOptions& options = {}) {
  static_assert(std::same_as<detail::ElementOf<Mask>, bool>, "a mask has bool elements: true where a key can be seen");
  detail::require_same_device<Query, Mask>();
  detail::Value visible = detail::value_of(mask);
  if constexpr (detail::AnyItemMask<Mask>) {
    const auto with_axes = [](const Dims& dims, Index added) { return dims.inserted(1, added).inserted(1, added); };
    visible.array = visible.array.view(with_axes(mask.dims(), 1), with_axes(visible.array.strides(), 0));
  }
  return detail::apply_attention(query, key, value, visible, options);
}

namespace detail {

/// The query, the key and the value, or their gradients.
using Projections = std::array<Array, 3>;

/// Either record takes the three as its first inputs. Or they are packed into the first, which is then
/// [3, batch, heads, length, features], and the next two are absent.
Projections unpacked(Projections arrays);

/// Checks the inputs of either record.
double checked_attention_scale(const Projections& projections, const Array& mask, const AttentionOptions& options);

/// Room for a result or a gradient, packed or not. It is laid out by position, as whatever joins the heads will want
/// it.
template <Floating T, AnyDevice Device>
Array allocate_heads(Device device, const Dims& dims) {
  const Dims by_position = dims.rank() == 4 ? Dims{0, 2, 1, 3} : Dims{1, 3, 0, 2, 4};
  return allocate<T>(device, dims.permuted(by_position)).permuted(inverse_permutation(by_position));
}

/// Calls `fill(gradients)` with room for those that are wanted, and then gives them.
template <class Allocate, class Fill>
void give_projections(const BackwardStep& step, const Allocate& allocate, const Fill& fill) {
  Projections gradients;
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    if (step.wants(input)) gradients[input] = allocate(step.dims(input));
  }
  fill(unpacked(gradients));
  for (std::size_t input = 0; input < gradients.size(); ++input) {
    if (step.wants(input)) step.give(input, std::move(gradients[input]));
  }
}

namespace op {

/// Of the query, the key, the value and the mask, in the CPU's own kernel.
template <Floating T>
struct AttentionByHeads {
  using Result = ResultType<T, Cpu>;
  static constexpr const char* name = "attention";
  static constexpr bool takes_any_strides = true;
  AttentionOptions options;
  Compute<T> scale = 0;  ///< forward sets it

  void list_attributes(AttributeSink& sink) const {
    sink.take("causal, dropout, scale", {options.causal, options.dropout, scale});
  }

  template <class E>
  static Strided<E> strided(const Array& array) {
    return {array.data<E>(), array.strides()};
  }

  AttentionInputs<T> inputs(const Projections& projections, const Array& mask) const {
    const auto& [q, k, v] = projections;
    const Dims scores = q.dims().with(3, k.dims()[2]);
    return {scores[0],           scores[1],
            scores[2],           scores[3],
            q.dims()[3],         v.dims()[3],
            options.causal,      scale,
            strided<const T>(q), strided<const T>(k),
            strided<const T>(v), {mask.data<bool>(), mask.broadcast_strides(scores)}};
  }

  Array forward(ForwardStep& step) {
    const Projections projections = unpacked({step.input(0), step.input(1), step.input(2)});
    scale = static_cast<Compute<T>>(checked_attention_scale(projections, step.input(3), options));
    const AttentionInputs<T> in = inputs(projections, step.input(3));
    Array y = allocate_heads<T>(Cpu{}, {in.batch, in.heads, in.queries, in.value_features});
    launch(Cpu{}, AttentionForward<T>{in, strided<T>(y)});
    step.keep({&step.input(0), &step.input(1), &step.input(2), &step.input(3)});
    return y;
  }

  void backward(BackwardStep& step) const {
    const AttentionInputs<T> in = inputs(unpacked({step.kept(0), step.kept(1), step.kept(2)}), step.kept(3));
    give_projections(
        step, [](const Dims& dims) { return allocate_heads<T>(Cpu{}, dims); },
        [&](const Projections& d) {
          launch(Cpu{}, AttentionBackward<T>{in, strided<const T>(step.gradient()), strided<T>(d[0]), strided<T>(d[1]),
                                             strided<T>(d[2])});
        });
  }
};

/// The same on any device, and with dropout: batched products in `T`, around a softmax of scores in Compute<T>. It goes
/// through the queries in blocks, and holds the weights of one block at a time. Backward works them out again.
template <Floating T, AnyDevice Device>
class Attention {
  using C = Compute<T>;

 public:
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "attention";

  Attention(Device device, const AttentionOptions& options) : device_(device), options_(options) {}

  void list_attributes(AttributeSink& sink) const {
    sink.take("causal, dropout, scale", {options_.causal, options_.dropout, scale_});
  }

  Array forward(ForwardStep& step) {
    const auto device = step.device<Device>();
    const Array& mask = step.input(3);
    const Projections inputs{contiguous<T>(device, step.input(0)), contiguous<T>(device, step.input(1)),
                             contiguous<T>(device, step.input(2))};
    const Projections projections = unpacked(inputs);
    const auto& [q, k, v] = projections;
    scale_ = static_cast<C>(checked_attention_scale(projections, mask, options_));
    plan(q.dims()[2], k.dims()[2]);

    Array y = allocate_heads<T>(device, q.dims().with(3, v.dims()[3]));
    Array weights;
    for (const Block& block : blocks_) {
      weights = weights_of(block, q, k, mask);
      write_product(block.queries_of(y), dropped<T>(block, weights), block.keys_of(v));
    }
    step.keep({&inputs.front(), &inputs[1], &inputs[2], &mask, keep_if(q.dims()[2] <= short_block, weights)});
    return y;
  }

  void backward(BackwardStep& step) const {
    give_projections(
        step, [this](const Dims& dims) { return allocate<T>(device_, dims); },
        [&](const Projections& gradients) { differentiate(step, gradients); });
  }

 private:
  /// Enough for a CPU's products to run at full speed, and few enough for a head's scores to stay in the cache.
  static constexpr Index short_block = 128;
  /// A GPU wants few and large launches.
  static constexpr Index long_block = 1024;

  struct Block {
    Index first;
    Index queries;
    Index keys;  ///< how many its last query sees
    RandomState random;

    Array queries_of(const Array& all) const { return all.sliced(2, first, queries); }
    Array keys_of(const Array& all) const { return all.sliced(2, 0, keys); }
  };

  void plan(Index queries, Index keys) {
    // Dropout draws by the block, and must drop the same weights on every device.
    const Index size = std::same_as<Device, Cpu> || options_.dropout > 0 ? short_block : long_block;
    for (Index first = 0; first < queries; first += size) {
      const Index count = std::min(size, queries - first);
      blocks_.push_back({first, count, options_.causal ? keys - (queries - first - count) : keys,
                         options_.dropout > 0 ? next_mask_call() : RandomState{}});
    }
  }

  void differentiate(const BackwardStep& step, const Projections& gradients) const {
    const auto [q, k, v] = unpacked({step.kept(0), step.kept(1), step.kept(2)});
    const auto& [dq, dk, dv] = gradients;
    const SumOfShares keys(*this, dk);
    const SumOfShares values(*this, dv);
    for (const Block& block : blocks_) {
      const Array weights = step.kept(4).defined() ? step.kept(4) : weights_of(block, q, k, step.kept(3));
      const Array dy = block.queries_of(step.gradient());
      if (dv.defined()) values.add_product(transposed(dropped<T>(block, weights)), dy);
      if (!dq.defined() && !dk.defined()) continue;

      const Array dweights = dropped<C>(block, product<T, C>(device_, dy, transposed(block.keys_of(v))));
      const Array dscores = room_over(dweights);
      launch(device_, AttentionWeightsBackward<T>{weights.dims().product(0, 3), block.keys, scale_, weights.data<T>(),
                                                  dweights.data<C>(), dscores.data<T>()});
      if (dq.defined()) write_product(block.queries_of(dq), dscores, block.keys_of(k));
      if (dk.defined()) keys.add_product(transposed(dscores), block.queries_of(q));
    }
    keys.finish();
    values.finish();
  }

  /// [batch, heads, the block's queries, its keys]
  Array weights_of(const Block& block, const Array& q, const Array& k, const Array& mask) const {
    const Array scores = product<T, C>(device_, block.queries_of(q), transposed(block.keys_of(k)));
    const Array visible = mask.defined() ? block.queries_of(mask.broadcast(q.dims().with(3, k.dims()[2]))) : Array{};
    Array weights = room_over(scores);
    launch(device_, AttentionWeights<T>{q.dims()[0],
                                        q.dims()[1],
                                        block.queries,
                                        block.keys,
                                        options_.causal,
                                        scale_,
                                        {visible.data<bool>(), visible.strides()},
                                        scores.data<C>(),
                                        weights.data<T>()});
    return weights;
  }

  Array room_over(const Array& wide) const { return std::same_as<T, C> ? wide : allocate<T>(device_, wide.dims()); }

  template <Floating E>
  Array dropped(const Block& block, const Array& weights) const {
    return options_.dropout > 0
               ? drawn<E>(device_, weights.dims(), DropoutDraw{options_.dropout}, block.random, weights)
               : weights;
  }

  void write_product(const Array& to, const Array& a, const Array& b) const {
    if (to.is_contiguous()) return product_into<T>(device_, to, a, b);
    copy_into<T>(device_, to, product<T>(device_, a, b));
  }

  /// The gradient of the keys or the values, if it is wanted. A block's share covers its own keys only.
  class SumOfShares {
   public:
    SumOfShares(const Attention& owner, const Array& gradient) : owner_(owner), gradient_(gradient) {
      if (gradient.defined() && owner.blocks_.size() != 1) sum_ = zeros<C>(owner.device_, gradient.dims());
    }

    void add_product(const Array& a, const Array& b) const {
      if (!sum_.defined()) return owner_.write_product(gradient_, a, b);
      const Array covered = sum_.sliced(2, 0, a.dims()[2]);
      Mapper<C, C, C, C>::into(owner_.device_, covered, functor::Add{}, covered, product<T, C>(owner_.device_, a, b));
    }

    void finish() const {
      if (sum_.defined()) Mapper<C, T, C>::into(owner_.device_, gradient_, functor::Identity{}, sum_);
    }

   private:
    const Attention& owner_;
    const Array& gradient_;
    Array sum_;
  };

  Device device_;
  AttentionOptions options_;
  C scale_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace op

SAMPAN_OPERATION(op::AttentionByHeads<float>);
SAMPAN_OPERATION(op::Attention<float, Cpu>);

/// The first three may be packed; see `unpacked`.
template <Floating T, AnyDevice Device>
Value attention_value(const Value& query, const Value& key, const Value& value, const Value& mask,
                      const AttentionOptions& options) {
  const Device device = Device::owning(query.array.memory());
  if constexpr (std::same_as<Device, Cpu>) {
    using C = Compute<T>;
    const Dims& dims = query.dims();
    const bool is_empty = query.array.size() == 0 || (value.array.defined() && value.array.size() == 0);
    // With fewer heads than threads, it is the products that must be shared out.
    if (options.dropout == 0 && !is_empty && dims.product(dims.rank() - 4, dims.rank() - 2) >= num_threads())
      return apply(op::AttentionByHeads<T>{options}, {&query, &key, &value, &mask});
    const auto widened = [](const Value& x) { return x.array.defined() ? cast_value<C, T, Cpu>(x) : x; };
    const std::array<Value, 3> wide{widened(query), widened(key), widened(value)};
    return cast_value<T, C, Cpu>(
        apply(op::Attention<C, Cpu>(device, options), {wide.data(), &wide[1], &wide[2], &mask}));
  } else {
    return apply(op::Attention<T, Device>(device, options), {&query, &key, &value, &mask});
  }
}

template <AnyTensor Query, AnyTensor Key, AnyTensor Values>
auto apply_attention(const Query& query, const Key& key, const Values& value, const Value& mask,
                     const AttentionOptions& options) {
  using Q = ShapeOf<Query>;
  using K = ShapeOf<Key>;
  using V = ShapeOf<Values>;
  static_assert(FloatingTensor<Query>, "attention needs floating-point elements: convert the tensors with cast<float>");
  require_same_kind<Query, Key>();
  require_same_kind<Query, Values>();
  require_rank<diagnostic::AttentionOperand, 4, Q::rank>();
  require_rank<diagnostic::AttentionOperand, 4, K::rank>();
  require_rank<diagnostic::AttentionOperand, 4, V::rank>();
  require_extent<diagnostic::AttentionBatch, extent_of<Q, 0>, extent_of<K, 0>>();
  require_extent<diagnostic::AttentionHeads, extent_of<Q, 1>, extent_of<K, 1>>();
  require_extent<diagnostic::AttentionFeatures, extent_of<Q, 3>, extent_of<K, 3>>();
  require_extent<diagnostic::AttentionKeyCount, extent_of<K, 2>, extent_of<V, 2>>();
  return tensor_like<Query, WithExtent<Q, 3, extent_of<V, 3>>>(attention_value<ElementOf<Query>, DeviceOf<Query>>(
      value_of(query), value_of(key), value_of(value), mask, options));
}

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/attention.ipp>
#endif
