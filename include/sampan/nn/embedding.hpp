// The embedding layers.
#pragma once

#include <optional>
#include <sampan/nn/init.hpp>
#include <sampan/ops/sequence_pool.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan::detail {

/// Standard normal. Within a job's `build`, it may be remote.
template <AnyShape S, Floating T, AnyDevice Device>
Parameter<S, T, Device> fresh_table(const Dims& dims) {
  TableStore* const store = thread_context().table_store;
  // Drawn in place, since a table can be most of the memory.
  const Array values = store != nullptr ? store->make_table(Device{}.memory(), dtype_of<T>, dims)
                                        : drawn<T>(Device{}, dims, NormalDraw{0, 1});
  if (store != nullptr) RemoteMemory::of(values)->draw(NormalDraw{0, 1}, next_random_call());
  Parameter<S, T, Device> table;
  StateAccess::value(table) = parameter_value<T, Device>(values);
  return table;
}

}  // namespace sampan::detail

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
      : weight(detail::fresh_table<Shape<Count, Width>, T, Device>(
            {detail::checked_layer_size("Embedding", "count", Count, count),
             detail::checked_layer_size("Embedding", "width", Width, width)})) {}

  /// Ragged ids give ragged rows.
  template <class Ids>
    requires AnyTensor<Ids> || AnyRagged<Ids>
  auto operator()(const Ids& ids) const {
    return embedding(ids, weight);
  }

  std::string describe() const { return detail::text("Embedding(", weight.dims()[0], " x ", weight.dims()[1], ")"); }
};

/// Ragged ids, or ids of [sequences, length], to [sequences, Width]: an Embedding and its pooling in one operation.
/// The pooling must be stated: `nn::EmbeddingBag<1000, 64> bag{SequencePooling::mean};`
template <Index Count, Index Width, AnyDevice Device = Cpu, Floating T = float>
class EmbeddingBag : Embedding<Count, Width, Device, T> {
  using Table = Embedding<Count, Width, Device, T>;

 public:
  using Table::weight;
  SAMPAN_MEMBERS(weight)

  EmbeddingBag()
    requires(Count != dyn && Width != dyn)
      : EmbeddingBag(Count, Width) {}
  explicit EmbeddingBag(SequencePooling pooling)
    requires(Count != dyn && Width != dyn)
      : pooling_(pooling) {}
  /// For sizes that are `dyn`.
  EmbeddingBag(Index count, Index width, std::optional<SequencePooling> pooling = {})
      : Table(count, width), pooling_(detail::stated_pooling("EmbeddingBag", pooling)) {}

  template <class Ids>
    requires AnyTensor<Ids> || AnyRagged<Ids>
  auto operator()(const Ids& ids) const {
    return embedding_bag(ids, weight, pooling_);
  }

  std::string describe() const { return detail::text("EmbeddingBag(", weight.dims()[0], " x ", weight.dims()[1], ")"); }

 private:
  SequencePooling pooling_;
};

}  // namespace sampan::nn
