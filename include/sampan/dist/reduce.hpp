// A metric of all the trainers' samples.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <sampan/dist/joint_work.hpp>
#include <string>
#include <utility>

namespace sampan {
namespace detail {

/// Loads `saved` by the rules of a checkpoint. `original` is the state of the object that this one is a copy of.
void load_into_copy(const SavedState& saved, const SavedState& original,
                    const std::function<void(StateReader&)>& load_state);

}  // namespace detail

namespace dist {

/// Any metric of sampan::metrics, or a type of your own with the same members.
template <class T>
concept Mergeable =
    Stateful<T> && std::copy_constructible<T> && requires(T& total, const T& part) { total.merge(part); };

/// Every trainer calls it, and gets the trainers' metrics merged in the order of their ranks.
template <Mergeable Metric>
[[nodiscard]] Metric reduce(Job& job, const Metric& metric) {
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
  for (const std::optional<std::string>& bytes : all) {
    if (bytes && total) total->merge(metric_in(*bytes));
    if (bytes && !total) total.emplace(metric_in(*bytes));
  }
  return std::move(total).value_or(metric);
}

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/reduce.ipp>
#endif
