// A run's losses and scores: one JSON object a line, and the same numbers for TensorBoard.
#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/io/logs/tensorboard.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace sampan::io {

/// Put it in the run's checkpoints. A resume then removes the lines of the steps that are made again, so the file reads
/// as an unbroken run's. Each line is written at once, so a run that is killed leaves whole lines.
class MetricsLog {
 public:
  static constexpr std::string_view checkpoint_name = "metrics";

  /// Appends to `file`, and starts an event file in `tensorboard_folder`. Either can be empty, for none.
  explicit MetricsLog(std::filesystem::path file, const std::filesystem::path& tensorboard_folder = {});

  /// Writes `{"epoch":0,"loss":2.3,"step":1}`. Call it for every step, counted from 1. Throws ValueError if the loss is
  /// not finite.
  void step(Index step, Index epoch, double loss);

  /// Writes `{"accuracy":0.9,"step":500}`, for the metric "accuracy".
  void evaluation(Index step, const std::string& metric, double value);

  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  /// Negative unless it is a regular file.
  std::int64_t length() const;

  /// Cuts off the steps after `step_`, which are about to be made again. A file that is not the saved run's, or to
  /// which anything else has been added since, loses nothing.
  void drop_repeated_steps(std::int64_t saved_length, std::string last_line);

  /// The file's content from `start` on.
  std::string text_from(std::int64_t start) const;

  void write(const nlohmann::json& record);

  std::filesystem::path path_;
  detail::Descriptor out_;
  std::optional<TensorBoardLog> board_;
  Index step_ = 0;
  std::string last_line_;
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/logs/impl/metrics_log.ipp>
#endif
