#if !defined(_WIN32)
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <limits>
#include <sampan/io/files/descriptor.hpp>
#include <sampan/io/logs/progress_bar.hpp>
#include <string>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

detail::Progress quarter_done() {
  return {.label = "epoch 1/2", .total_steps = 400, .steps = 100, .samples = 6400, .loss = 0.25, .seconds = 25};
}

void run_two_steps(const io::ProgressOptions& options) {
  io::ProgressBar bar("a\nb", 2, options);
  bar.step(1, 4.0);
  bar.step(3, 2.0);
}

}  // namespace

TEST_CASE("progress: a line has the loss, the rate and the time left") {
  detail::Progress progress = quarter_done();
  CHECK(detail::plain_progress_line(progress) == "epoch 1/2  100/400  loss 0.2500  256 samples/s  1:15 left");
  CHECK(detail::terminal_progress_line(progress, 79) ==
        "epoch 1/2 [====>           ] 100/400  loss 0.2500  256 samples/s  1:15 left");
  progress.finished = true;
  progress.seconds = 3723;
  progress.loss = 1.5e-7;
  CHECK(detail::plain_progress_line(progress) == "epoch 1/2  100/400  loss 1.50e-07  1.72 samples/s  took 1:02:03");
  progress.loss = std::numeric_limits<double>::quiet_NaN();
  CHECK_THAT(detail::plain_progress_line(progress), ContainsSubstring("loss nan"));
  CHECK(detail::terminal_progress_line({}, 60) == "[==========] 0/0");
}

TEST_CASE("progress: a line fits any terminal") {
  detail::Progress progress = quarter_done();
  progress.label = "époque 一";
  progress.steps = 401;
  for (std::size_t columns = 0; columns < 130; ++columns) {
    const std::string line = detail::terminal_progress_line(progress, columns);
    CHECK(line.size() <= columns);
    CHECK(detail::is_utf8(line));
  }
}

TEST_CASE("progress: a file gets plain lines, no more often than asked") {
  const ScratchFolder folder;
  const auto logged = [&](double interval) {
    std::FILE* const log = std::fopen((folder / "log").string().c_str(), "wb");
    run_two_steps({.stream = log, .log_every = interval});
    std::fclose(log);
    return read_file(folder / "log");
  };
  const std::string last = R"(a\\x0ab  2/2  loss 2\.5000  \S+ samples/s  took [0-9:]+\n)";
  CHECK_THAT(logged(1000), Matches(last));
  CHECK_THAT(logged(0), Matches(R"(a\\x0ab  1/2  loss 4\.0000 .* left\n.* left\n)" + last));
  CHECK_NOTHROW(run_two_steps({.stream = nullptr}));
  CHECK_THROWS_AS(io::ProgressBar("", -1), ValueError);
}

TEST_CASE("progress: a terminal gets one line, drawn over") {
#if defined(_WIN32)
  SKIP_TEST("no pseudo-terminal");
#else
  const detail::Descriptor screen(::posix_openpt(O_RDWR | O_NOCTTY));
  if (!screen.is_open() || ::unlockpt(screen.get()) != 0) SKIP_TEST("no pseudo-terminal");
  std::FILE* const terminal = ::fdopen(::open(::ptsname(screen.get()), O_WRONLY | O_NOCTTY), "w");
  REQUIRE(terminal != nullptr);
  const winsize size{24, 100, 0, 0};
  ::ioctl(screen.get(), TIOCSWINSZ, &size);
  ::setenv("TERM", "xterm", 1);
  run_two_steps({.stream = terminal, .redraw_every = 1000});

  std::string shown;
  pollfd waiting{screen.get(), POLLIN, 0};
  for (char byte = 0; byte != '\n' && ::poll(&waiting, 1, 10'000) == 1 && ::read(screen.get(), &byte, 1) == 1;)
    shown += byte;
  std::fclose(terminal);
  CHECK_THAT(shown,
             Matches("\r\\S+ \\[={15}> {14}\\] 1/2 .* left\x1b\\[K\r\\S+ \\[={30}\\] 2/2 .* took .*\x1b\\[K\r\n"));
#endif
}

}  // namespace sampan::test
