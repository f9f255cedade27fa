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
/// each of them, so the whole runs more slowly there than it otherwise would. Fused layers are one row, and so is an
/// optimizer's step.
class Profiler : detail::Observer {
 public:
  void stop();

  /// The slowest first.
  std::vector<ProfileRow> rows() const;
  /// Of everything, your own code included.
  double seconds() const { return std::chrono::duration<double>((running_ ? Clock::now() : ended_) - began_).count(); }
  /// The most that tensors held after any operation, on all the devices that were used.
  std::size_t peak_bytes() const { return peak_; }

  /// A table of the rows.
  std::string to_string() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Mark {
    const char* name = "";
    bool backward = false;
    Clock::time_point time{};
    std::size_t in_use = 0;
  };

  SAMPAN_DECL void starting(const char* operation, detail::Memory& memory) override;

  SAMPAN_DECL void finished(const detail::Record& record, const detail::Array& /*result*/,
                            std::span<const detail::Value* const> /*inputs*/) override;

  SAMPAN_DECL void entering(const char* section, bool backward) override;
  SAMPAN_DECL void leaving() override;

  Mark mark(const char* name, bool backward) const;
  void add(const Mark& start);
  static std::string line(const std::string& name, const ProfileRow& row, double total);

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

#if !defined(SAMPAN_COMPILED)
#include <sampan/debug/impl/profiler.ipp>
#endif
