// A run's losses and scores: one JSON object a line, and the same numbers for TensorBoard.
#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <sampan/io/files/descriptor.hpp>
#include <sampan/io/logs/tensorboard.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace sampan::io {

/// Put it in the run's checkpoints. A resume then removes the lines of the steps that are made again, so the file reads
/// as an unbroken run's. Each line is flushed, so a run that is killed leaves whole lines.
class MetricsLog {
 public:
  static constexpr std::string_view checkpoint_name = "metrics";

  /// Appends to `file`, and starts an event file in `tensorboard_folder`. Either can be empty, for none.
  explicit MetricsLog(std::filesystem::path file, const std::filesystem::path& tensorboard_folder = {})
      : path_(std::move(file)) {
    if (!tensorboard_folder.empty()) board_.emplace(tensorboard_folder);
    if (path_.empty()) return;
    out_.open(path_, std::ios::app);
    check();
  }

  /// Writes `{"epoch":0,"loss":2.3,"step":1}`. Call it for every step, counted from 1. Throws ValueError if the loss is
  /// not finite.
  void step(Index step, Index epoch, double loss) {
    if (!std::isfinite(loss)) {
      detail::fail<ValueError>("the loss is ", std::isnan(loss) ? "NaN" : "infinite", " at step ", step,
                               "; try a lower learning rate, from the start or from an earlier checkpoint");
    }
    step_ = step;
    if (board_) board_->scalar("loss", loss, step);
    if (out_.is_open()) write({{"step", step}, {"epoch", epoch}, {"loss", loss}});
  }

  /// Writes `{"accuracy":0.9,"step":500}`, for the metric "accuracy".
  void evaluation(Index step, const std::string& metric, double value) {
    if (metric == "step" || metric == "epoch" || metric == "loss") {
      detail::fail<ValueError>("MetricsLog: the lines of steps use the name '", metric,
                               "'; give the metric another, such as 'test_", metric, "'");
    }
    if (board_) board_->scalar(metric, value, step);
    if (out_.is_open()) write({{"step", step}, {metric, value}});
  }

  void save_state(StateWriter& writer) const {
    writer.integer("step", step_);
    writer.integer("length", length());
    writer.text("last_line", last_line_);
  }

  void load_state(StateReader& reader) {
    reader.on_commit(
        [this, step = reader.integer("step"), length = reader.integer("length"), last_line = reader.text("last_line")] {
          step_ = step;
          if (board_) board_->forget_after(step);
          drop_repeated_steps(length, last_line);
        });
  }

 private:
  /// Negative unless it is a regular file.
  std::int64_t length() const {
    std::error_code error;
    const std::uintmax_t bytes = std::filesystem::file_size(path_, error);
    return error ? -1 : static_cast<std::int64_t>(bytes);
  }

  /// Cuts off the steps after `step_`, which are about to be made again. A file that is not the saved run's, or to
  /// which anything else has been added since, loses nothing.
  void drop_repeated_steps(std::int64_t saved_length, std::string last_line) {
    const std::int64_t start = saved_length - std::ssize(last_line);
    if (start < 0 || length() < saved_length) return;
    std::ifstream in(path_);
    std::string line(last_line.size(), '\0');
    if (!in.seekg(start).read(line.data(), std::ssize(line)) || line != last_line) return;

    std::int64_t kept = saved_length;
    // A line that the end of the file cuts short is left unread, and so is dropped.
    for (Index reached = step_; std::getline(in, line) && !in.eof();) {
      if (line.empty()) continue;
      const nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
      if (record.contains("loss")) ++reached;
      if (!record.contains("step") || record["step"] != reached) return;
      if (reached > step_) continue;
      last_line = line + '\n';
      kept = in.tellg();
    }
    std::error_code error;
    std::filesystem::resize_file(path_, static_cast<std::uintmax_t>(kept), error);
    last_line_ = std::move(last_line);
  }

  bool ends_in_mid_line() const { return length() > 0 && std::ifstream(path_).seekg(-1, std::ios::end).get() != '\n'; }

  void write(const nlohmann::json& record) {
    std::string line = record.dump() + '\n';
    // A finished run that is resumed evaluates once more.
    if (line == last_line_) return;
    if (last_line_.empty() && ends_in_mid_line()) out_ << '\n';
    out_ << line << std::flush;
    check();
    last_line_ = std::move(line);
  }

  void check() const {
    if (!out_) detail::fail_call(detail::display_name(path_), "write it");
  }

  std::filesystem::path path_;
  std::ofstream out_;
  std::optional<TensorBoardLog> board_;
  Index step_ = 0;
  std::string last_line_;
};

}  // namespace sampan::io
