// Making a batch without a loader, as a replay buffer needs.
#pragma once

#include <cstddef>
#include <numeric>
#include <sampan/data/batch.hpp>
#include <sampan/data/field_stack.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// As Drawn, but a data set's random operations draw from the caller's own stream.
template <class Data>
struct ChosenSamples {
  using Sample = std::remove_cvref_t<decltype(sample_at(std::declval<Data&>(), 0))>;
  static constexpr const char* caller = "collate";

  Data& data;
  const data::Selection& samples;

  template <class Use>
  void for_each(const Use& use) const {
    for (const Index index : samples.indices) {
      use(for_sample(caller, index, [&]() -> decltype(auto) { return sample_at(data, index); }), index);
    }
  }
};

}  // namespace detail

namespace data {

/// The samples at `indices`, which may repeat, as the Batch that a DataLoader would make of them:
/// `auto [state, action] = data::collate(replay, picks);`. `samples` is a vector, a deque or any other data set. The
/// batch is a copy on the CPU, without gradients; its `on(device)` moves it. Unlike a loader, it always reads with
/// `operator[]`, and never calls a data set's `gather`.
template <Dataset Data>
auto collate(Data&& samples, std::vector<Index> indices) {
  if (indices.empty()) {
    detail::fail<ValueError>("collate: got no samples, but a batch takes its extents from the first one");
  }
  for (const Index index : indices) detail::check_sample("collate", index, static_cast<Index>(samples.size()));
  const Selection selection{std::move(indices)};
  const detail::ChosenSamples<std::remove_reference_t<Data>> chosen{samples, selection};
  return detail::host_batch(selection, detail::stack_samples(chosen));
}

/// The same of all the samples, in their order.
template <Dataset Data>
auto collate(Data&& samples) {
  std::vector<Index> indices(static_cast<std::size_t>(samples.size()));
  std::iota(indices.begin(), indices.end(), Index{0});
  return data::collate(samples, std::move(indices));
}

}  // namespace data
}  // namespace sampan
