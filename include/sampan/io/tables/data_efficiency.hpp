// A curriculum from the "data_efficiency" part of a DeepSpeed config.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <sampan/data/curriculum_metric.hpp>
#include <string>
#include <vector>

namespace sampan::io {

/// What the program adds to the file, by the names of its metrics. DeepSpeed's index files are not read.
struct CurriculumInputs {
  std::map<std::string, data::SampleValues> values{};  ///< one for each sample; "single_cluster" needs none
  std::map<std::string, data::Pacing> pacings{};       ///< for the schedule type "custom"
};

/// What read_data_efficiency takes from a DeepSpeed config.
struct DataEfficiency {
  /// For a data::CurriculumSampler. Empty unless the curriculum and both objects around it are enabled.
  std::vector<data::CurriculumMetric> metrics{};
  std::uint64_t seed = 1234;  ///< for its Shard
  Index epochs = 1000;
  int workers = 0;
};

/// The file is a whole DeepSpeed config, of which nothing else is read, or that one object. Metrics are in the order of
/// their names. `data_routing` is ignored, and `dynamic_batching` is refused. Unlike in DeepSpeed, rounding never takes
/// a difficulty below the least or delays the greatest, and a tiny cluster gives no short batch.
DataEfficiency read_data_efficiency(const std::filesystem::path& path, const CurriculumInputs& inputs = {});

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/data_efficiency.ipp>
#endif
