// What --metrics_file and --log_dir write: one JSON object a line, and the same numbers for TensorBoard.
#pragma once

#include <cerrno>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <sampan/io/logs/tensorboard.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace examples {

/// It is part of a checkpoint, so that a resumed run's file reads as an unbroken run's.
class MetricsLog {
 public:
  /// Appends to `path`, and starts an event file in `log_dir`. Either can be empty, for none.
  MetricsLog(std::string path, const std::string& log_dir) : path_(std::move(path)) {
    if (!log_dir.empty()) board_.emplace(log_dir);
    if (path_.empty()) return;
    out_.open(path_, std::ios::app);
    check();
  }

  /// Steps count from 1 and epochs from 0. A loss that is not finite ends the run.
  void step(sampan::Index step, sampan::Index epoch, double loss) {
    if (!std::isfinite(loss)) {
      throw sampan::ValueError(std::string("the loss is ") + (std::isnan(loss) ? "NaN" : "infinite") + " at step " +
                               std::to_string(step) +
                               "; try a lower learning rate, from the start or from an earlier checkpoint");
    }
    step_ = step;
    if (board_) board_->scalar("loss", loss, step);
    if (out_.is_open()) write({{"step", step}, {"epoch", epoch}, {"loss", loss}});
  }

  void evaluation(sampan::Index step, const std::string& metric, double value) {
    if (board_) board_->scalar(metric, value, step);
    if (out_.is_open()) write({{"step", step}, {metric, value}});
  }

  static constexpr std::string_view checkpoint_name = "metrics";

  void save_state(sampan::StateWriter& writer) const {
    writer.integer("step", step_);
    writer.integer("length", length());
    writer.text("last_line", last_line_);
  }

  void load_state(sampan::StateReader& reader) {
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
    for (sampan::Index reached = step_; std::getline(in, line) && !in.eof();) {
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

  // Flushed, so that a run that is killed leaves whole lines.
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
    if (!out_) throw sampan::IoError(path_ + ": cannot write it: " + std::generic_category().message(errno));
  }

  std::string path_;
  std::ofstream out_;
  std::optional<sampan::io::TensorBoardLog> board_;
  sampan::Index step_ = 0;
  std::string last_line_;
};

}  // namespace examples
