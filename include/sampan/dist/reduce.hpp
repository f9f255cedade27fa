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
inline void load_into_copy(const SavedState& saved, const SavedState& original,
                           const std::function<void(StateReader&)>& load_state) {
  StateLoad load;
  load.values = saved.values;
  for (const auto& [name, entry] : saved.arrays) load.arrays[name] = {entry.array.dtype(), entry.array.dims()};
  StateReader reader(load);
  load_state(reader);
  for (const std::string& name : load.unclaimed()) load.mismatches.push_back(text("it does not read '", name, "'"));
  if (!load.mismatches.empty())
    fail<IoError>("reduce: another trainer's state does not fit: ", load.mismatches.front());
  for (const auto& [name, target] : load.targets) {
    const auto own = original.arrays.find(name);
    if (own == original.arrays.end() || !own->second.array.shares_storage(target.array)) continue;
    fail<ValueError>("reduce: copies of the metric share its tensor '", name, "'; hold that in a Buffer");
  }
  for (const auto& [name, target] : load.targets) {
    const Array dense(Cpu::memory(), target.array.dtype(), target.array.dims());
    scatter_elements(saved.arrays.at(name).array.address(), dense.permuted(target.file_axes), 0, dense.size());
    target.array.overwrite(dense);
  }
  for (const std::function<void()>& commit : load.commits) commit();
}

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
