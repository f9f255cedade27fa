// Matches a file's tensors to a module's, and loads them all or none.
#pragma once

#include <cstddef>
#include <cstring>
#include <map>
#include <sampan/core/host_memory.hpp>
#include <sampan/io/weights/load_report.hpp>
#include <sampan/io/weights/safetensors_reader.hpp>
#include <sampan/io/weights/weight_map.hpp>
#include <sampan/tensor/state.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Making one reads only the header. The reader must outlive it. With a `prefix`, as in a checkpoint, the weights are
/// the tensors that have it and no further slash.
class LoadPlan {
 public:
  LoadPlan(const io::SafetensorsReader& reader, std::vector<StateEntry> entries, const std::string& prefix = {},
           const io::WeightMap& map = {});

  const io::LoadReport& report() const { return report_; }

  /// Loads the tensors that match. All are read and checked before the first is written.
  void apply() const;

 private:
  /// PyTorch, too, accepts files from before batch norm counted its batches.
  static bool is_optional(const StateEntry& entry);

  /// The tensors of one name have one shape and type.
  std::map<std::string, MappedTensors> weights_in_file(const std::string& prefix, const io::WeightMap& map);
  void match(std::size_t position, const MappedTensors& copies);

  [[noreturn]] void refuse_namesakes(const MappedTensor& one, const MappedTensor& other) const;

  /// In the type and layout of the module's tensor.
  static Array stage(const StateEntry& entry, const MappedTensor& tensor, Memory& host);

  const io::SafetensorsReader& reader_;
  std::vector<StateEntry> entries_;
  std::vector<std::pair<std::size_t, MappedTensor>> matches_;
  io::LoadReport report_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/load_plan.ipp>
#endif
