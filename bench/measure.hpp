// The flags, the clock and the report that Sampan's benchmark and its C++ peer share.
#pragma once

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <fstream>
#include <initializer_list>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A command line of words and `--name=value` flags.
class Arguments {
 public:
  Arguments(int argc, char** argv, std::initializer_list<std::string_view> known_flags) {
    for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
      const std::size_t equals = argument.find('=');
      const std::string name = argument.substr(0, equals);
      if (!argument.starts_with('-')) {
        words_.push_back(argument);
      } else if (argument == "--help" || argument == "-h") {
        wants_help_ = true;
      } else if (std::find(known_flags.begin(), known_flags.end(), name) == known_flags.end()) {
        throw UsageError("there is no flag named " + name);
      } else if (equals == std::string::npos) {
        throw UsageError("write the flag as " + name + "=VALUE");
      } else {
        flags_[name] = argument.substr(equals + 1);
      }
    }
  }

  bool wants_help() const { return wants_help_; }

  const std::string& workload() const {
    if (words_.size() != 1) throw UsageError("name one workload");
    return words_[0];
  }

  /// Empty if the flag was not given.
  std::string text(const std::string& name) const { return flags_.contains(name) ? flags_.at(name) : ""; }

  template <class Number>
  Number positive(const std::string& name, Number otherwise) const {
    if (!flags_.contains(name)) return otherwise;
    const std::string& given = flags_.at(name);
    Number value{};
    const char* const end = given.data() + given.size();
    if (std::from_chars(given.data(), end, value).ptr != end || !(value > 0)) {
      throw UsageError(name + " needs a positive number, but got '" + given + "'");
    }
    return value;
  }

 private:
  std::vector<std::string> words_;
  std::map<std::string, std::string> flags_;
  bool wants_help_ = false;
};

/// Runs `body(arguments)` as a program: a bad command line exits 2, and any other failure 1.
template <class Body>
int run_program(int argc, char** argv, const char* usage, std::initializer_list<std::string_view> flags,
                const Body& body) {
  try {
    const Arguments arguments(argc, argv, flags);
    if (arguments.wants_help()) {
      std::fputs(usage, stdout);
    } else {
      body(arguments);
    }
    return 0;
  } catch (const UsageError& error) {
    std::fprintf(stderr, "error: %s; see %s --help\n", error.what(), argv[0]);
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

struct Measurement {
  std::vector<double> losses;  ///< of the first steps
  double ms_per_step = 0;      ///< the median
  std::size_t steps = 0;
  double mean_ms = ms_per_step;
};

/// Calls `step(batch)`, which returns a loss tensor, cycling through the batches. `read(loss)` gives its value.
/// peers/pytorch.py does the same in Python. A GPU's steps are only queued, so it times a `burst` of them, up to the
/// reading of the last loss.
template <class Step, class Read>
Measurement measure(std::size_t batches, double seconds, const Step& step, const Read& read, std::size_t burst = 1) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  std::size_t count = 0;
  const auto time_for = [&](double limit) {
    std::vector<double> times;
    for (double total = 0; total < limit || times.size() < 3; total += times.back()) {
      const auto start = Clock::now();
      for (std::size_t i = 1; i < burst; ++i) step(count++ % batches);
      if (const auto loss = step(count++ % batches); burst > 1) read(loss);
      times.push_back(Seconds(Clock::now() - start).count());
    }
    return times;
  };

  Measurement result;
  // Going past the first round matters: a batch that is seen again shows whether the update was right.
  while (count < batches + 2) result.losses.push_back(read(step(count++ % batches)));
  time_for(seconds / 4);
  std::vector<double> times = time_for(seconds);
  std::sort(times.begin(), times.end());
  result.ms_per_step = times[times.size() / 2] * 1e3 / static_cast<double>(burst);
  result.steps = times.size() * burst;
  result.mean_ms = std::accumulate(times.begin(), times.end(), 0.0) * 1e3 / static_cast<double>(result.steps);
  return result;
}

/// From /proc, because getrusage also counts the process that started this one.
inline double peak_resident_mib() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stod(line.substr(line.find(':') + 1)) / 1024;
  }
  throw std::runtime_error("/proc/self/status does not give the peak of resident memory");
}

/// Adds the measurement to a JSON object.
template <class Json>
void record(Json& report, const Measurement& measurement) {
  report["ms_per_step"] = measurement.ms_per_step;
  report["mean_ms"] = measurement.mean_ms;
  report["peak_mib"] = peak_resident_mib();
  report["steps"] = measurement.steps;
  report["losses"] = measurement.losses;
}

}  // namespace bench
