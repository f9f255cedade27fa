// The embedding layer.
#pragma once

#include <sampan/nn/init.hpp>
#include <sampan/ops/embedding.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan::nn {

/// Integer ids of any shape to [ids..., Width]. The table starts standard normal, and its gradient is row-sparse.
template <Index Count, Index Width, AnyDevice Device = Cpu, Floating T = float>
struct Embedding {
  Parameter<Shape<Count, Width>, T, Device> weight;
  SAMPAN_MEMBERS(weight)

  Embedding()
    requires(Count != dyn && Width != dyn)
      : Embedding(Count, Width) {}
  /// For sizes that are `dyn`.
  Embedding(Index count, Index width)
      : weight(Tensor<Shape<Count, Width>, T, Device>::randn(
            {detail::checked_layer_size("Embedding", "count", Count, count),
             detail::checked_layer_size("Embedding", "width", Width, width)})) {}

  template <AnyTensor Ids>
  auto operator()(const Ids& ids) const {
    return embedding(ids, weight);
  }

  std::string describe() const { return detail::text("Embedding(", weight.dims()[0], " x ", weight.dims()[1], ")"); }
};

}  // namespace sampan::nn
