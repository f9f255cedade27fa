// Where a loader's batches come from if its samples can be read in any order.
#pragma once

#include <numeric>
#include <optional>
#include <sampan/data/batch.hpp>
#include <sampan/data/data_digest.hpp>
#include <sampan/data/epoch_plan.hpp>
#include <sampan/data/field_stack.hpp>
#include <span>
#include <utility>
#include <vector>

namespace sampan::detail {

template <data::Dataset Data>
class IndexedSource {
  auto drawn_of(const data::Selection& samples, const data::Epoch& epoch, Index place) {
    const auto read = [this, &samples](Index slot) -> decltype(auto) { return sample_at(data, samples.indices[slot]); };
    return Drawn<decltype(read)>{samples, epoch, place, read};
  }

 public:
  using Plan = EpochPlan;

  template <class Stages>
  IndexedSource(Data dataset, const Stages& /*stages*/, bool /*digests*/) : data(std::forward<Data>(dataset)) {}

  Data data;

  Index size() { return static_cast<Index>(data.size()); }
  // It has no position of its own.
  void start(const Plan& /*plan*/, Index /*batch*/) {}
  void consume(Index /*batch*/) {}

  template <class Stages>
  auto make(const Plan& plan, Index number, const Stages& stages) {
    const data::Selection& samples = plan.samples(number);
    // An empty batch, as Poisson sampling gives now and then, takes its other extents from the first sample.
    const bool empty = samples.size() == 0;
    const data::Selection first{std::vector<Index>(empty ? 1 : 0)};
    const data::Selection& used = empty ? first : samples;
    // A sample's place tells of the samples before it, so in private training its augmentation must be secret too.
    const data::Epoch epoch{plan.epoch().seed ^ (samples.poisson ? samples.poisson->series : 0), plan.epoch().number};
    const auto drawn = drawn_of(used, epoch, plan.samples_before(number));
    auto batch = collate(drawn, stages);
    if (empty) batch = host_batch(samples, batch.slice(0, 0));
    return stages.post_process(std::move(batch), samples, drawn.random(LoaderDraw::hook));
  }

  /// Of samples from all over the data set. Empty if one fails, which is the loop's to report.
  template <class Stages>
  std::optional<DataDigest> digest(const Stages& stages) {
    const Index count = size();
    Index stride = static_cast<Index>(0.618 * static_cast<double>(count));  // the golden ratio spreads them evenly
    while (std::gcd(stride, count) != 1) ++stride;
    DataDigest digest;
    data::Selection one{{0}};
    const NoGrad no_grad;
    try {
      do {
        digest.add(collate(drawn_of(one, {}, 0), stages));
        one.indices[0] = (one.indices[0] + stride) % count;
      } while (one.indices[0] != 0 && !digest.is_full());
    } catch (...) {
      return std::nullopt;
    }
    return digest;
  }

 private:
  template <class Read, class Stages>
  auto collate(const Drawn<Read>& drawn, [[maybe_unused]] const Stages& stages) {
    if constexpr (data::GatheringDataset<Data> && !Stages::has_collate) {
      const PrivateRandom random(drawn.random(LoaderDraw::gather));
      return host_batch(drawn.samples, data.gather(std::span<const Index>(drawn.samples.indices)));
    } else {
      return stages.collate(drawn);
    }
  }
};

}  // namespace sampan::detail
