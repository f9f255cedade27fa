// Losses on the scores of a better and a worse candidate. Each gives the mean as a Loss; its twin in `unreduced` gives
// one value for each pair.
#pragma once

#include <sampan/nn/losses.hpp>
#include <sampan/ops/activations.hpp>

namespace sampan {

/// Options of pairwise_hinge_loss.
struct HingeOptions {
  double margin = 1;  ///< by how much the positive is to lead
};

namespace detail {

/// `Penalty` of margin + negative - positive. Its derivative takes that argument, or its own result if it says so.
template <class Penalty>
struct OnShortfall {
  Penalty penalty;
  double margin = 0;
  SAMPAN_ATTRIBUTES(margin)

  template <class L>
  SAMPAN_HD L operator()(const L& positive, const L& negative) const {
    return penalty(negative - positive + margin);
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& positive, const L& negative, const L& dy) const {
    const L shortfall = negative - positive + margin;
    if constexpr (KeepsOutput<Penalty>) {
      return penalty.backward(penalty(shortfall), dy);
    } else {
      return penalty.backward(shortfall, dy);
    }
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& positive, const L& negative, const L& dy) const {
    return -backward_right(positive, negative, dy);
  }
};
SAMPAN_BINARY(OnShortfall<functor::Rectify>);
SAMPAN_BINARY(OnShortfall<functor::Sigmoid>);
SAMPAN_BINARY(OnShortfall<functor::Softplus>);

}  // namespace detail

namespace unreduced {

/// Its values before the mean.
template <AnyTensor Positive, AnyTensor Negative>
auto pairwise_hinge_loss(const Positive& positive, const Negative& negative, HingeOptions options = {}) {
  if (!detail::is_finite(options.margin)) detail::fail<ValueError>("pairwise_hinge_loss: the margin is not finite");
  const detail::OnShortfall<detail::functor::Rectify> hinge{{{.low = 0}}, options.margin};
  return detail::elementwise_loss("pairwise_hinge_loss", hinge, positive, negative);
}

/// Its values before the mean.
template <AnyTensor Positive, AnyTensor Negative>
auto pairwise_sigmoid_loss(const Positive& positive, const Negative& negative) {
  return detail::elementwise_loss("pairwise_sigmoid_loss", detail::OnShortfall<detail::functor::Sigmoid>{}, positive,
                                  negative);
}

/// Its values before the mean.
template <AnyTensor Positive, AnyTensor Negative>
auto pairwise_logistic_loss(const Positive& positive, const Negative& negative) {
  return detail::elementwise_loss("pairwise_logistic_loss", detail::OnShortfall<detail::functor::Softplus>{}, positive,
                                  negative);
}

}  // namespace unreduced

/// max(0, margin + negative - positive).
template <AnyTensor Positive, AnyTensor Negative>
auto pairwise_hinge_loss(const Positive& positive, const Negative& negative, HingeOptions options = {}) {
  return mean_loss(unreduced::pairwise_hinge_loss(positive, negative, options));
}

/// sigmoid(negative - positive), which SimNet calls its log loss.
template <AnyTensor Positive, AnyTensor Negative>
auto pairwise_sigmoid_loss(const Positive& positive, const Negative& negative) {
  return mean_loss(unreduced::pairwise_sigmoid_loss(positive, negative));
}

/// log(1 + exp(negative - positive)), as in RankNet.
template <AnyTensor Positive, AnyTensor Negative>
auto pairwise_logistic_loss(const Positive& positive, const Negative& negative) {
  return mean_loss(unreduced::pairwise_logistic_loss(positive, negative));
}

}  // namespace sampan
