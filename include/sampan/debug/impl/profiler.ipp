// The bodies of debug/profiler.hpp.
#pragma once

#include <sampan/debug/profiler.hpp>

namespace sampan {

SAMPAN_BODY void Profiler::stop() {
  if (running_) ended_ = Clock::now();
  running_ = false;
}

SAMPAN_BODY std::vector<ProfileRow> Profiler::rows() const {
  std::vector<ProfileRow> sorted = rows_;
  std::ranges::stable_sort(sorted, std::ranges::greater{}, &ProfileRow::seconds);
  return sorted;
}

SAMPAN_BODY std::string Profiler::to_string() const {
  const double total = seconds();
  double rest = total;
  std::string out = "operation                          calls          ms   share         MiB\n";
  for (const ProfileRow& row : rows()) {
    out += line(row.operation + (row.backward ? " (backward)" : ""), row, total);
    rest -= row.seconds;
  }
  return out + line("everything else", {"", false, 0, rest}, total) +
         line("total, and the peak", {"", false, 0, total, peak_}, total);
}

SAMPAN_BODY void Profiler::starting(const char* operation, detail::Memory& memory) {
  if (!running_) return;
  if (std::ranges::count(memories_, &memory) == 0) memories_.push_back(&memory);
  if (depth_ == 0) started_ = mark(operation, false);
}

SAMPAN_BODY void Profiler::finished(const detail::Record& record, const detail::Array& /*result*/,
                                    std::span<const detail::Value* const> /*inputs*/) {
  if (!running_ || depth_ > 0) return;
  // The operations inside a custom one have rows of their own, so their time is not counted again.
  add(started_.name == record.name ? started_ : mark(record.name, false));
}

SAMPAN_BODY void Profiler::entering(const char* section, bool backward) {
  if (depth_ == 0 && running_) section_ = mark(section, backward);
  ++depth_;
}

SAMPAN_BODY void Profiler::leaving() {
  if (depth_ > 0 && --depth_ == 0 && running_) add(section_);
}

SAMPAN_BODY Profiler::Mark Profiler::mark(const char* name, bool backward) const {
  std::size_t in_use = 0;
  for (detail::Memory* memory : memories_) {
    memory->wait();
    in_use += memory->usage().in_use;
  }
  return {name, backward, Clock::now(), in_use};
}

SAMPAN_BODY void Profiler::add(const Mark& start) {
  const Mark end = mark(start.name, start.backward);
  auto row = std::ranges::find_if(
      rows_, [&](const ProfileRow& known) { return known.operation == end.name && known.backward == end.backward; });
  if (row == rows_.end()) row = rows_.insert(row, {end.name, end.backward});
  ++row->calls;
  row->seconds += std::chrono::duration<double>(end.time - start.time).count();
  row->bytes += end.in_use - std::min(start.in_use, end.in_use);
  peak_ = std::max(peak_, end.in_use);
  started_ = {};
}

SAMPAN_BODY std::string Profiler::line(const std::string& name, const ProfileRow& row, double total) {
  std::array<char, 160> buffer{};
  std::snprintf(buffer.data(), buffer.size(), "%-32.32s %7s %11.3f %6.1f%% %11.1f\n", name.c_str(),
                row.calls > 0 ? detail::text(row.calls).c_str() : "", row.seconds * 1e3,
                total > 0 ? 100 * row.seconds / total : 0, static_cast<double>(row.bytes) / (1 << 20));
  return buffer.data();
}

}  // namespace sampan
