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

It picks free ports on 127.0.0.1, replaces any inherited role, rank or address, and makes a random SAMPAN_JOB_TOKEN
unless one is set. It does not start MPI ranks; use mpirun for those. Arguments reach PROGRAM as they are, with no
shell, and standard input is empty. Output is shown by whole lines, each with a label such as [trainer 1]. The
processes write to pipes, so flush what you want to see at once.

The grace should cover a step, an evaluation and a checkpoint. It starts when a server or a process of a collective
job fails, or on SIGINT, SIGTERM, SIGHUP or SIGQUIT. Those are passed on, as are SIGUSR1, SIGUSR2, Ctrl-Z and SIGCONT.
If a trainer of a job with servers fails, the others go on; once none is left, the servers have at most 2 s.

It exits 0 if every process did, and otherwise with the status of the first that failed (128 + N for signal N), or
141 if its output lost its reader. When it ends, even by SIGKILL, every descendant is killed. It is two processes: if
both get SIGKILL at once, the job's processes die but their children do not. It needs Linux and /proc.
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
