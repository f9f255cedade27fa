// The flags that the training examples share, and their exit codes.
#pragma once

#include <CLI/CLI.hpp>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <exception>
#include <iostream>
#include <limits>
#include <optional>
#include <sampan/core/random.hpp>
#include <sstream>
#include <string>

namespace examples {

/// Adds a flag for a decimal number from `lowest` to `highest`. CLI11's own conversion would read 010 as eight, wrap
/// -1 around and let NaN through a range check.
template <class Target, class Number>
  requires std::is_arithmetic_v<Number> && std::assignable_from<Target&, Number>
void add_number(CLI::App& app, const std::string& name, Target& target, Number lowest, Number highest,
                const std::string& help) {
  const auto parse = [=, &target](const std::string& given) {
    Number value{};
    const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), value);
    if (error != std::errc{} || end != given.data() + given.size() || !(value >= lowest && value <= highest)) {
      std::ostringstream message;
      message << "needs a " << (std::integral<Number> ? "whole " : "") << "number from " << lowest << " to " << highest
              << ", but got '" << given << "'";
      throw CLI::ValidationError(name, message.str());
    }
    target = value;
  };
  CLI::Option* const option = app.add_option_function<std::string>(name, parse, help);
  option->type_name(std::integral<Number> ? "INT" : "REAL");
  if constexpr (std::same_as<Target, Number>) option->default_str((std::ostringstream() << target).str());
}

struct TrainingFlags {
  std::uint64_t seed = 0;
  int threads = sampan::num_threads();
  std::optional<sampan::Index> iterations;
  std::string metrics_file;

  void add_to(CLI::App& app) {
    add_number(app, "--seed", seed, std::uint64_t{0}, std::numeric_limits<std::uint64_t>::max(),
               "The same seed and thread count give the same run");
    add_number(app, "--threads", threads, 1, 1024, "Threads to compute with");
    add_number(app, "--iterations", iterations, sampan::Index{0}, std::numeric_limits<sampan::Index>::max(),
               "Stop training at this step");
    app.add_option("--metrics_file", metrics_file, "Append a line of JSON for each step and evaluation");
  }

  void apply() const {
    sampan::manual_seed(seed);
    sampan::set_num_threads(threads);
  }
};

/// Parses the flags and calls `body`. The result is the exit code: 2 for a bad flag, and 1 for any other error.
template <std::invocable Body>
int run(CLI::App& app, int argc, char** argv, const Body& body) {
  try {
    app.parse(argc, argv);
    body();
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << app.get_name() << ": " << error.what() << " (--help lists the flags)\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << app.get_name() << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace examples
