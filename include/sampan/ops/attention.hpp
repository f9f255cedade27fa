// Scaled dot-product attention, in memory that is linear in the length of the sequences.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <sampan/engine/functors/attention.hpp>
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

/// softmax(scale * query key') value, for tensors of [batch, heads, length, features].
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

/// Checks the inputs of either record.
double checked_attention_scale(const ForwardStep& step, const AttentionOptions& options);

/// Room for a result. It is laid out by position, as whatever joins the heads again will want it.
template <Floating T, AnyDevice Device>
Array allocate_heads(Device device, const Dims& dims) {
  const Dims by_position{0, 2, 1, 3};
  return allocate<T>(device, dims.permuted(by_position)).permuted(by_position);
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

  AttentionInputs<T> inputs(const Array& q, const Array& k, const Array& v, const Array& mask) const {
    const Dims scores = q.dims().with(3, k.dims()[2]);
    return {scores[0],           scores[1],
            scores[2],           scores[3],
            q.dims()[3],         v.dims()[3],
            options.causal,      scale,
            strided<const T>(q), strided<const T>(k),
            strided<const T>(v), {mask.data<bool>(), mask.broadcast_strides(scores)}};
  }

  Array forward(ForwardStep& step) {
    scale = static_cast<Compute<T>>(checked_attention_scale(step, options));
    const AttentionInputs<T> in = inputs(step.input(0), step.input(1), step.input(2), step.input(3));
    Array y = allocate_heads<T>(Cpu{}, {in.batch, in.heads, in.queries, in.value_features});
    launch(Cpu{}, AttentionForward<T>{in, strided<T>(y)});
    step.keep({&step.input(0), &step.input(1), &step.input(2), &step.input(3)});
    return y;
  }

  void backward(BackwardStep& step) const {
    std::array<Array, 3> d;
    for (std::size_t input = 0; input < d.size(); ++input) {
      if (step.wants(input)) d[input] = allocate_heads<T>(Cpu{}, step.dims(input));
    }
    launch(Cpu{}, AttentionBackward<T>{inputs(step.kept(0), step.kept(1), step.kept(2), step.kept(3)),
                                       strided<const T>(step.gradient()), strided<T>(d[0]), strided<T>(d[1]),
                                       strided<T>(d[2])});
    for (std::size_t input = 0; input < d.size(); ++input) {
      if (step.wants(input)) step.give(input, std::move(d[input]));
    }
  }
};

/// The same on any device, and with dropout. It goes through the queries in blocks, and holds the weights of one block
/// at a time. Backward works them out again.
template <std::floating_point C, AnyDevice Device>
class Attention {
 public:
  using Result = ResultType<C, Device>;
  static constexpr const char* name = "attention";

  Attention(Device device, const AttentionOptions& options) : device_(device), options_(options) {}

  void list_attributes(AttributeSink& sink) const {
    sink.take("causal, dropout, scale", {options_.causal, options_.dropout, scaling_.factor});
  }

  Array forward(ForwardStep& step) {
    const auto device = step.device<Device>();
    const Array& query = step.input(0);
    const Array& mask = step.input(3);
    scaling_ = {static_cast<C>(checked_attention_scale(step, options_)), 0};
    plan(query.dims(), step.input(1).dims()[2]);
    const Array q = map<C>(device, query.dims(), scaling_, query);
    const Array k = contiguous<C>(device, step.input(1));
    const Array v = contiguous<C>(device, step.input(2));

    Array y = allocate_heads<C>(device, q.dims().with(3, v.dims()[3]));
    Array weights;
    for (const Block& block : blocks_) {
      weights = weights_of(block, q, k, mask);
      copy_into<C>(device, block.queries_of(y), product<C>(device, dropped(block, weights), block.keys_of(v)));
    }
    step.keep({&q, &k, &v, &mask, keep_if(blocks_.size() == 1, weights)});
    return y;
  }

  void backward(BackwardStep& step) const {
    const Array& q = step.kept(0);
    const Array& k = step.kept(1);
    const Array& v = step.kept(2);
    const Array dq = step.wants(0) ? allocate<C>(device_, q.dims()) : Array{};
    Array dk;
    Array dv;
    for (const Block& block : blocks_) {
      const Array weights = step.kept(4).defined() ? step.kept(4) : weights_of(block, q, k, step.kept(3));
      const Array dy = block.queries_of(step.gradient());
      if (step.wants(2)) add_share(dv, v.dims(), product<C>(device_, transposed(dropped(block, weights)), dy));
      if (!step.wants(0) && !step.wants(1)) continue;

      const Array dweights = dropped(block, product<C>(device_, dy, transposed(block.keys_of(v))));
      const Array dscores = allocate<C>(device_, weights.dims());
      launch(device_, SoftmaxBackward<C>{weights.dims().product(0, 3), block.keys, false, weights.data<C>(),
                                         dweights.data<C>(), dscores.data<C>()});
      if (step.wants(0)) {
        Mapper<C, C, C>::into(device_, block.queries_of(dq), scaling_, product<C>(device_, dscores, block.keys_of(k)));
      }
      if (step.wants(1)) add_share(dk, k.dims(), product<C>(device_, transposed(dscores), block.queries_of(q)));
    }
    if (step.wants(0)) step.give(0, dq);
    if (step.wants(1)) step.give(1, dk.defined() ? dk : zeros<C>(device_, k.dims()));
    if (step.wants(2)) step.give(2, dv.defined() ? dv : zeros<C>(device_, v.dims()));
  }

 private:
  /// Enough for the products to run at full speed, and few enough for a head's scores to stay in the cache.
  static constexpr Index block_size = 128;

  struct Block {
    Index first;
    Index queries;
    Index keys;  ///< how many its last query sees
    RandomState random;

    Array queries_of(const Array& all) const { return all.sliced(2, first, queries); }
    Array keys_of(const Array& all) const { return all.sliced(2, 0, keys); }
  };

  void plan(const Dims& query, Index keys) {
    for (Index first = 0; first < query[2]; first += block_size) {
      const Index count = std::min(block_size, query[2] - first);
      blocks_.push_back({first, count, options_.causal ? keys - (query[2] - first - count) : keys,
                         options_.dropout > 0 ? next_mask_call() : RandomState{}});
    }
  }

  /// [batch, heads, the block's queries, its keys]
  Array weights_of(const Block& block, const Array& q, const Array& k, const Array& mask) const {
    const Array scores = product<C>(device_, block.queries_of(q), transposed(block.keys_of(k)));
    const Index rows = scores.dims().product(0, 3);
    Array visible;
    if (mask.defined()) {
      visible = block.queries_of(mask.broadcast(q.dims().with(3, k.dims()[2]))).sliced(3, 0, block.keys);
      Mapper<C, C, bool, C>::into(device_, scores, functor::HideUnless{}, visible, scores);
    }
    if (options_.causal) {
      launch(device_,
             RowWise<C, functor::HideLaterKeys<C>>{{block.queries, block.keys, scores.data<C>()}, rows, block.keys, 1});
    }
    Array weights = allocate<C>(device_, scores.dims());
    launch(device_, SoftmaxForward<C>{rows, block.keys, false, scores.data<C>(), weights.data<C>()});
    if (mask.defined()) Mapper<C, C, bool, C>::into(device_, weights, functor::KeepWhere<true>{}, visible, weights);
    return weights;
  }

  Array dropped(const Block& block, const Array& weights) const {
    return options_.dropout > 0
               ? drawn<C>(device_, weights.dims(), DropoutDraw{options_.dropout}, block.random, weights)
               : weights;
  }

  /// Adds one block's share, which covers its own keys only.
  void add_share(Array& total, const Dims& dims, const Array& share) const {
    if (!total.defined() && share.dims() == dims) {
      total = share;
      return;
    }
    if (!total.defined()) total = zeros<C>(device_, dims);
    const Array covered = total.sliced(2, 0, share.dims()[2]);
    Mapper<C, C, C, C>::into(device_, covered, functor::Add{}, covered, share);
  }

  Device device_;
  AttentionOptions options_;
  functor::Affine<C> scaling_{};
  std::vector<Block> blocks_;
};

}  // namespace op

SAMPAN_OPERATION(op::AttentionByHeads<float>);
SAMPAN_OPERATION(op::Attention<float, Cpu>);

template <AnyTensor Query, AnyTensor Key, AnyTensor Values>
auto apply_attention(const Query& query, const Key& key, const Values& value, const Value& mask,
                     const AttentionOptions& options) {
  using Q = ShapeOf<Query>;
  using K = ShapeOf<Key>;
  using V = ShapeOf<Values>;
  using C = Compute<ElementOf<Query>>;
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
  using Result = WithExtent<Q, 3, extent_of<V, 3>>;
  if constexpr (std::same_as<DeviceOf<Query>, Cpu>) {
    const Dims& dims = value_of(query).dims();
    // With fewer heads than threads, it is the products that must be shared out.
    if (options.dropout == 0 && query.size() > 0 && value.size() > 0 && dims[0] * dims[1] >= num_threads()) {
      return tensor_like<Query, Result>(apply(op::AttentionByHeads<ElementOf<Query>>{options},
                                              {&value_of(query), &value_of(key), &value_of(value), &mask}));
    }
  }
  return cast<ElementOf<Query>>(make_tensor<Result, C, DeviceOf<Query>>(
      apply(op::Attention<C, DeviceOf<Query>>(query.device(), options),
            {&value_of(cast<C>(query)), &value_of(cast<C>(key)), &value_of(cast<C>(value)), &mask})));
}

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/attention.ipp>
#endif
