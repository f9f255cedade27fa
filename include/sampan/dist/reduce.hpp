// A metric of all the trainers' samples.
#pragma once
#include <sampan/core/begin_header.inc>

#include <concepts>
#include <functional>
#include <optional>
#include <sampan/dist/joint_work.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// Loads `saved` by the rules of a checkpoint. `original` is the state of the object that this one is a copy of.
void load_into_copy(const SavedState& saved, const SavedState& original,
                    const std::function<void(StateReader&)>& load_state);

}  // namespace detail

namespace dist {

/// Any Stateful metric of sampan::metrics, or a type of your own with the same members. Keep a tensor of yours in a
/// Buffer, since copies of a Tensor share its elements. The detection metrics are not Stateful; score them on one
/// trainer.
template <class T>
concept Mergeable =
    Stateful<T> && std::copy_constructible<T> && requires(T& total, const T& part) { total.merge(part); };

/// A metric of some trainers' samples.
template <Mergeable Metric>
struct Partial {
  Metric metric;
  std::vector<Index> missing;  ///< the ranks that have finished or been lost, whose samples it lacks
};

/// The metrics of the trainers that are left, merged in the order of their ranks. Each of those calls it.
template <Mergeable Metric>
[[nodiscard]] Partial<Metric> reduce_partial(Job& job, const Metric& metric) {
  detail::SavedState own;
  const Job::Gathered all = detail::JointWork(job, "reduce").run([&](detail::StatePacker& packer) {
    StateWriter writer(own);
    metric.save_state(writer);
    packer.state(own);
  });
  const auto metric_in = [&](const std::string& bytes) {
    Metric part = metric;
    detail::load_into_copy(detail::StateUnpacker(bytes).state(), own,
                           [&](StateReader& reader) { part.load_state(reader); });
    return part;
  };
  std::optional<Metric> total;
  std::vector<Index> missing;
  for (const std::optional<std::string>& bytes : all) {
    if (!bytes) missing.push_back(&bytes - all.data());
    if (bytes && total) total->merge(metric_in(*bytes));
    if (bytes && !total) total.emplace(metric_in(*bytes));
  }
  return {std::move(total).value_or(metric), std::move(missing)};
}

/// Every trainer calls it, and gets the metric of all their samples, with the same bits. Throws a JobError if a trainer
/// is missing. Leave the fillers that even out the shards out of the metric, as by unpacking `batch.real()`.
template <Mergeable Metric>
[[nodiscard]] Metric reduce(Job& job, const Metric& metric) {
  Partial<Metric> result = reduce_partial(job, metric);
  if (result.missing.empty()) return std::move(result.metric);
  detail::fail<JobError>("reduce: trainer ", result.missing.front(),
                         " has finished or been lost, so the result would lack its samples; for that of the others, "
                         "write auto [metric, missing] = dist::reduce_partial(job, own)");
}

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/reduce.ipp>
#endif

#include <sampan/core/end_header.inc>
