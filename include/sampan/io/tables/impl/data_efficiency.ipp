// The bodies of io/tables/data_efficiency.hpp.
#pragma once

#include <sampan/io/files/json_config.hpp>
#include <sampan/io/tables/data_efficiency.hpp>

namespace sampan::detail {

inline data::Pacing read_pacing(const JsonConfig& metric, const std::string& name, const io::CurriculumInputs& inputs) {
  enum Type : std::uint8_t { linear, root, discrete, custom };
  const std::size_t type = metric.choice("schedule_type", {"fixed_linear", "fixed_root", "fixed_discrete", "custom"});
  if (type == custom) {
    if (!inputs.pacings.contains(name))
      metric.refuse("schedule_type", "is custom, but the program gives no pacing for it");
    return inputs.pacings.at(name);
  }
  const JsonConfig schedule = metric.child("schedule_config");
  schedule.allow_only({"total_curriculum_step", "difficulty_step", "root_degree", "difficulty", "max_step"});
  if (type == discrete) {
    data::DiscretePacing pacing{schedule.wholes("difficulty"), schedule.wholes("max_step")};
    if (pacing.levels.size() != pacing.last_steps.size() + 1 || !std::ranges::is_sorted(pacing.last_steps)) {
      schedule.refuse("max_step", "must rise, and have one entry fewer than 'difficulty'");
    }
    return pacing;
  }
  const double degree = type == root ? schedule.real("root_degree") : 1;
  if (degree == 0) schedule.refuse("root_degree", "must be positive");
  return data::RootPacing{schedule.whole("total_curriculum_step", 1), schedule.whole("difficulty_step", 1), degree};
}

inline data::CurriculumMetric read_metric(const JsonConfig& all, const std::string& name,
                                          const io::CurriculumInputs& inputs) {
  const JsonConfig given = all.child(name);
  given.allow_only({"index_to_sample_path", "index_to_metric_path", "difficulty_type", "clustering_type",
                    "min_difficulty", "max_difficulty", "schedule_type", "schedule_config"});
  data::CurriculumMetric metric{.name = name,
                                .admit = data::Admit::all,
                                .min_difficulty = given.whole("min_difficulty", 0),
                                .pacing = read_pacing(given, name, inputs)};
  metric.max_difficulty = given.whole("max_difficulty", metric.min_difficulty);
  const bool by_value = given.choice("difficulty_type", {"value", "percentile"}) == 0;
  if (const auto* const discrete = metric.pacing.target<data::DiscretePacing>()) {
    const auto [least, greatest] = std::ranges::minmax(discrete->levels);
    if (least < metric.min_difficulty || greatest > metric.max_difficulty)
      given.refuse("schedule_config", "has a difficulty outside min_difficulty and max_difficulty");
  }
  if (given.choice("clustering_type", {"single_cluster", "schedule_based"}) == 0) return metric;
  if (!inputs.values.contains(name)) all.refuse(name, "needs a value for each sample, but the program gives none");
  metric.admit = by_value ? data::Admit::by_value : data::Admit::by_percentile;
  metric.values = inputs.values.at(name);
  return metric;
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY DataEfficiency read_data_efficiency(const std::filesystem::path& path, const CurriculumInputs& inputs) {
  const auto file = detail::JsonConfig::read(path);
  if (file.has("curriculum_learning") && !file.has("data_efficiency")) {
    file.refuse("curriculum_learning", "is DeepSpeed's older form; only the one under 'data_efficiency' is read");
  }
  const detail::JsonConfig top = file.has("data_sampling") ? file : file.child("data_efficiency");
  top.allow_only({"enabled", "seed", "data_sampling", "data_routing"});
  DataEfficiency found;
  found.seed = static_cast<std::uint64_t>(top.whole("seed", 0, static_cast<Index>(found.seed)));
  if (!top.has("data_sampling")) return found;

  const detail::JsonConfig sampling = top.child("data_sampling");
  sampling.allow_only(
      {"enabled", "num_epochs", "num_workers", "pin_memory", "curriculum_learning", "dynamic_batching"});
  if (sampling.has("dynamic_batching") && sampling.child("dynamic_batching").flag("enabled", false)) {
    sampling.refuse("dynamic_batching", "is not supported");
  }
  found.epochs = sampling.whole("num_epochs", 1, found.epochs);
  found.workers = static_cast<int>(sampling.whole("num_workers", 0, found.workers, 1024));
  if (!sampling.has("curriculum_learning")) return found;

  const detail::JsonConfig curriculum = sampling.child("curriculum_learning");
  curriculum.allow_only({"enabled", "data_cluster_path", "curriculum_metrics"});
  if (!top.flag("enabled", false) || !sampling.flag("enabled", false) || !curriculum.flag("enabled", false))
    return found;
  const detail::JsonConfig metrics = curriculum.child("curriculum_metrics");
  for (const std::string& name : metrics.keys()) found.metrics.push_back(detail::read_metric(metrics, name, inputs));
  return found;
}

}  // namespace sampan::io
