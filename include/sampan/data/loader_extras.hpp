// The user's own stages of a loader. Both run in its workers, several calls at once, on host tensors.
#pragma once

#include <sampan/data/batch.hpp>
#include <sampan/data/field_stack.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace data {

/// Replaces collation. `function(std::vector<Sample>)` returns a BatchField, or a tuple or struct of them.
template <class Function>
struct Collate {
  explicit Collate(Function given) : function(std::move(given)) {}
  Function function;
};

/// `function(batch)` returns the fields that the loop is to get instead, with a row for each sample as before,
/// fillers included.
template <class Function>
struct PostProcess {
  explicit PostProcess(Function given) : function(std::move(given)) {}
  Function function;
};

}  // namespace data

namespace detail {

enum class ExtraKind : std::uint8_t { none, device, collate, post_process };

template <class X>
inline constexpr ExtraKind extra_kind = AnyDevice<X> ? ExtraKind::device : ExtraKind::none;
template <class Function>
inline constexpr ExtraKind extra_kind<data::Collate<Function>> = ExtraKind::collate;
template <class Function>
inline constexpr ExtraKind extra_kind<data::PostProcess<Function>> = ExtraKind::post_process;

struct NoStage {};

template <ExtraKind Kind, class Fallback>
Fallback pick_extra() {
  return {};
}

template <ExtraKind Kind, class Fallback, class First, class... Rest>
auto pick_extra([[maybe_unused]] First& first, [[maybe_unused]] Rest&... rest) {
  if constexpr (extra_kind<First> == Kind) {
    static_assert(((extra_kind<Rest> != Kind) && ...),
                  "a DataLoader takes one device, one Collate and one PostProcess");
    return std::move(first);
  } else {
    return pick_extra<Kind, Fallback>(rest...);
  }
}

/// What happens to the samples of a batch once they are drawn.
template <class... Extras>
struct LoaderStages {
  template <ExtraKind Kind, class Fallback>
  using Picked = decltype(pick_extra<Kind, Fallback>(std::declval<Extras&>()...));
  static constexpr bool has_collate = !std::same_as<Picked<ExtraKind::collate, NoStage>, NoStage>;

  /// Moves from the extras.
  explicit LoaderStages(Extras&... extras)
      : device(pick_extra<ExtraKind::device, Cpu>(extras...)),
        collator(pick_extra<ExtraKind::collate, NoStage>(extras...)),
        hook(pick_extra<ExtraKind::post_process, NoStage>(extras...)) {}

  template <class Read>
  auto collate(const Drawn<Read>& drawn) const {
    if constexpr (has_collate) {
      std::vector<typename Drawn<Read>::Sample> samples;
      samples.reserve(drawn.samples.indices.size());
      drawn.for_each([&]<class Sample>(Sample&& sample, Index) { samples.push_back(std::forward<Sample>(sample)); });
      const PrivateRandom random(drawn.random(LoaderDraw::gather));
      return host_batch(drawn.samples, collator.function(std::move(samples)));
    } else {
      return host_batch(drawn.samples, stack_samples(drawn));
    }
  }

  template <class Batch>
  auto post_process(const Batch& batch, [[maybe_unused]] const data::Selection& samples,
                    [[maybe_unused]] const RandomState& state) const {
    if constexpr (std::same_as<decltype(hook), NoStage>) {
      return batch;
    } else {
      const PrivateRandom random(state);
      return host_batch(samples, hook.function(batch.with_fillers()));
    }
  }

  Picked<ExtraKind::device, Cpu> device;
  Picked<ExtraKind::collate, NoStage> collator;
  Picked<ExtraKind::post_process, NoStage> hook;
};

}  // namespace detail

namespace data {

/// A device, a Collate or a PostProcess.
template <class X>
concept LoaderExtra = (detail::extra_kind<X> != detail::ExtraKind::none);

}  // namespace data
}  // namespace sampan
