// What --metrics_file writes: one JSON object a line.
#pragma once

#include <cerrno>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sampan/core/error.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace examples {

class MetricsLog {
 public:
  /// Appends to `path`. With an empty one, nothing is written.
  explicit MetricsLog(std::string path) : path_(std::move(path)) {
    if (path_.empty()) return;
    out_.open(path_, std::ios::app);
    check();
  }

  /// Steps count from 1 and epochs from 0. A loss that is not finite ends the run.
  void step(sampan::Index step, sampan::Index epoch, double loss) {
    if (!std::isfinite(loss)) {
      throw sampan::ValueError(std::string("the loss is ") + (std::isnan(loss) ? "NaN" : "infinite") + " at step " +
                               std::to_string(step) + "; try a lower --lr");
    }
    if (out_.is_open()) write({{"step", step}, {"epoch", epoch}, {"loss", loss}});
  }

  void evaluation(sampan::Index step, const std::string& metric, double value) {
    if (out_.is_open()) write({{"step", step}, {metric, value}});
  }

 private:
  // Flushed, so that a run that is killed leaves whole lines.
  void write(const nlohmann::json& record) {
    out_ << record.dump() + '\n' << std::flush;
    check();
  }

  void check() const {
    if (!out_) throw sampan::IoError(path_ + ": cannot write it: " + std::generic_category().message(errno));
  }

  std::string path_;
  std::ofstream out_;
};

}  // namespace examples
