// The launcher's command line.
#pragma once

#include <chrono>
#include <optional>
#include <sampan/dist/environment/variable.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace launch {

inline constexpr const char* usage =
    R"(Usage: sampan_launch [--servers S] [--trainers K] [--grace SECONDS] -- PROGRAM [ARGUMENT...]
Starts a whole job on this machine. Each process runs PROGRAM, and finds its part in environment variables.

  --servers S      parameter servers (0, which makes a collective job, as for NCCL)
  --trainers K     trainers (1)
  --grace SECONDS  how long the processes of a job that has failed, or has been told to stop, have to end by
                   themselves. They then get SIGTERM, and after as long again SIGKILL (20)

It exits 0 if every process did, and otherwise with the status of the first that failed.
)";

struct Options {
  int servers = 0;
  int trainers = 1;
  std::chrono::seconds grace{20};
  std::vector<std::string> command;
};

/// Empty for --help. Throws a ValueError.
inline std::optional<Options> parse_options(std::span<char* const> arguments) {
  using sampan::ValueError;
  using sampan::detail::fail;
  using sampan::detail::in_quotes;
  Options options;
  auto next = arguments.begin();
  while (next != arguments.end() && **next == '-') {
    const std::string_view argument = *next++;
    if (argument == "--") break;
    if (argument == "-h" || argument == "--help") return std::nullopt;
    const std::string_view flag = argument.substr(0, argument.find('='));
    const auto number = [&](int least, int most) {
      std::string_view given;
      if (flag != argument) {
        given = argument.substr(flag.size() + 1);
      } else if (next != arguments.end()) {
        given = *next++;
      }
      const auto found = sampan::detail::environment::number_in(given, least, most);
      if (!found)
        fail<ValueError>(flag, " needs a whole number from ", least, " to ", most, ", not ", in_quotes(given));
      return static_cast<int>(*found);
    };
    if (flag == "--servers") {
      options.servers = number(0, 4096);
    } else if (flag == "--trainers") {
      options.trainers = number(1, 4096);
    } else if (flag == "--grace") {
      options.grace = std::chrono::seconds(number(0, 86400));
    } else {
      fail<ValueError>("there is no flag named ", in_quotes(flag), "; the program's own flags go after its name");
    }
  }
  options.command.assign(next, arguments.end());
  if (options.command.empty()) fail<ValueError>("name the program to run, after --");
  return options;
}

}  // namespace launch
