// The bodies of io/logs/metrics_log.hpp.
#pragma once

#include <sampan/io/logs/metrics_log.hpp>

namespace sampan::io {

SAMPAN_BODY MetricsLog::MetricsLog(std::filesystem::path file, const std::filesystem::path& tensorboard_folder)
    : path_(std::move(file)) {
  if (!tensorboard_folder.empty()) board_.emplace(tensorboard_folder);
  if (path_.empty()) return;
  out_ = detail::open_file(path_, detail::Opening::append);
  if (!out_.is_open()) detail::fail_call(detail::display_name(path_), "write it");
}

SAMPAN_BODY void MetricsLog::step(Index step, Index epoch, double loss) {
  if (!detail::is_finite(loss)) {
    detail::fail<ValueError>("the loss is ", detail::is_nan(loss) ? "NaN" : "infinite", " at step ", step,
                             "; try a lower learning rate, from the start or from an earlier checkpoint");
  }
  step_ = step;
  if (board_) board_->scalar("loss", loss, step);
  if (out_.is_open()) write({{"step", step}, {"epoch", epoch}, {"loss", loss}});
}

SAMPAN_BODY void MetricsLog::evaluation(Index step, const std::string& metric, double value) {
  if (metric == "step" || metric == "epoch" || metric == "loss") {
    detail::fail<ValueError>("MetricsLog: the lines of steps use the name '", metric,
                             "'; give the metric another, such as 'test_", metric, "'");
  }
  if (board_) board_->scalar(metric, value, step);
  if (out_.is_open()) write({{"step", step}, {metric, value}});
}

SAMPAN_BODY void MetricsLog::save_state(StateWriter& writer) const {
  writer.integer("step", step_);
  writer.integer("length", length());
  writer.text("last_line", last_line_);
}

SAMPAN_BODY void MetricsLog::load_state(StateReader& reader) {
  reader.on_commit(
      [this, step = reader.integer("step"), length = reader.integer("length"), last_line = reader.text("last_line")] {
        step_ = step;
        if (board_) board_->forget_after(step);
        drop_repeated_steps(length, last_line);
      });
}

SAMPAN_BODY std::int64_t MetricsLog::length() const {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path_, error)) return -1;
  // Not by its name: on Windows, the folder's entry can lag behind a file that is open.
  const detail::Descriptor file = detail::open_file(path_, detail::Opening::read);
  const auto status = file.is_open() ? detail::status_of(file) : std::nullopt;
  return status ? static_cast<std::int64_t>(status->size) : -1;
}

SAMPAN_BODY void MetricsLog::drop_repeated_steps(std::int64_t saved_length, std::string last_line) {
  const std::int64_t start = saved_length - std::ssize(last_line);
  if (start < 0 || length() < saved_length) return;
  const std::string tail = text_from(start);
  if (!tail.starts_with(last_line)) return;

  std::int64_t kept = saved_length;
  // A line that the end of the file cuts short is left unread, and so is dropped.
  Index reached = step_;
  for (std::size_t next = last_line.size(), end = 0; (end = tail.find('\n', next)) != std::string::npos;) {
    const std::string line = tail.substr(next, end - next);
    next = end + 1;
    if (line.empty()) continue;
    const nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    if (record.contains("loss")) ++reached;
    if (!record.contains("step") || record["step"] != reached) return;
    if (reached > step_) continue;
    last_line = line + '\n';
    kept = start + static_cast<std::int64_t>(next);
  }
  std::error_code error;
  std::filesystem::resize_file(path_, static_cast<std::uintmax_t>(kept), error);
  last_line_ = std::move(last_line);
}

SAMPAN_BODY void MetricsLog::write(const nlohmann::json& record) {
  std::string line = record.dump() + '\n';
  // A finished run that is resumed evaluates once more.
  if (line == last_line_) return;
  const bool ends_in_mid_line = last_line_.empty() && length() > 0 && text_from(length() - 1) != "\n";
  const std::string added = ends_in_mid_line ? '\n' + line : line;
  if (!detail::write_all(out_, std::as_bytes(std::span(added)))) {
    detail::fail_call(detail::display_name(path_), "write it");
  }
  last_line_ = std::move(line);
}

SAMPAN_BODY std::string MetricsLog::text_from(std::int64_t start) const {
  const detail::ByteSource file(path_);
  return file.read_text(std::min(static_cast<std::uint64_t>(start), file.size()), file.size());
}

}  // namespace sampan::io
