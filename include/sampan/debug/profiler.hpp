// Where a step's time and memory go.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <sampan/core/device.hpp>
#include <sampan/engine/observer.hpp>
#include <string>
#include <vector>

namespace sampan {

/// What all calls of one operation have taken, in one direction.
struct ProfileRow {
  std::string operation;
  bool backward = false;
  Index calls = 0;
  double seconds = 0;
  std::size_t bytes = 0;  ///< by how much the calls have grown the memory in use: their results, and what they keep
};

/// Times the operations of this thread, from its construction until `stop()` or its end. It waits for a GPU around
/// each of them, so the whole runs more slowly there than it otherwise would.
class Profiler : detail::Observer {
 public:
  void stop() {
    if (running_) ended_ = Clock::now();
    running_ = false;
  }

  /// The slowest first.
  std::vector<ProfileRow> rows() const {
    std::vector<ProfileRow> sorted = rows_;
    std::ranges::stable_sort(sorted, std::ranges::greater{}, &ProfileRow::seconds);
    return sorted;
  }
  /// Of everything, your own code included.
  double seconds() const { return std::chrono::duration<double>((running_ ? Clock::now() : ended_) - began_).count(); }
  /// The most that tensors held after any operation, on all the devices that were used.
  std::size_t peak_bytes() const { return peak_; }

  /// A table of the rows.
  std::string to_string() const {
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

 private:
  using Clock = std::chrono::steady_clock;

  struct Mark {
    const char* name = "";
    bool backward = false;
    Clock::time_point time{};
    std::size_t in_use = 0;
  };

  void starting(const char* operation, detail::Memory& memory) override {
    if (!running_) return;
    if (std::ranges::count(memories_, &memory) == 0) memories_.push_back(&memory);
    if (depth_ == 0) started_ = mark(operation, false);
  }

  void finished(const detail::Record& record, const detail::Array& /*result*/,
                std::span<const detail::Value* const> /*inputs*/) override {
    if (!running_ || depth_ > 0) return;
    // The operations inside a custom one have rows of their own, so their time is not counted again.
    add(started_.name == record.name ? started_ : mark(record.name, false));
  }

  void entering(const char* section, bool backward) override {
    if (depth_ == 0 && running_) section_ = mark(section, backward);
    ++depth_;
  }
  void leaving() override {
    if (depth_ > 0 && --depth_ == 0 && running_) add(section_);
  }

  Mark mark(const char* name, bool backward) const {
    std::size_t in_use = 0;
    for (detail::Memory* memory : memories_) {
      memory->wait();
      in_use += memory->usage().in_use;
    }
    return {name, backward, Clock::now(), in_use};
  }

  void add(const Mark& start) {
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

  static std::string line(const std::string& name, const ProfileRow& row, double total) {
    std::array<char, 160> buffer{};
    std::snprintf(buffer.data(), buffer.size(), "%-32.32s %7s %11.3f %6.1f%% %11.1f\n", name.c_str(),
                  row.calls > 0 ? detail::text(row.calls).c_str() : "", row.seconds * 1e3,
                  total > 0 ? 100 * row.seconds / total : 0, static_cast<double>(row.bytes) / (1 << 20));
    return buffer.data();
  }

  // Operations change these even in one that was declared const.
  mutable std::vector<ProfileRow> rows_;
  mutable std::vector<detail::Memory*> memories_{&Cpu::memory()};
  mutable Mark started_;
  mutable Mark section_;
  mutable int depth_ = 0;
  mutable std::size_t peak_ = 0;
  bool running_ = true;
  Clock::time_point began_ = Clock::now();
  Clock::time_point ended_;
};

}  // namespace sampan
