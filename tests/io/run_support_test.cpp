// The parts of a run that can be stopped: its log, its settings, its signals and its checksum.
#include <cmath>
#include <csignal>
#include <fstream>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/checkpoint/fixed_settings.hpp>
#include <sampan/io/checkpoint/stop_signals.hpp>
#include <sampan/io/checkpoint/weights_checksum.hpp>
#include <sampan/io/logs/escape.hpp>
#include <sampan/io/logs/metrics_log.hpp>
#include <string>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

const std::string first_logged_step = "{\"epoch\":0,\"loss\":0.5,\"step\":1}\n";

/// Saves after step 1, and logs two lines more.
void log_past_a_checkpoint(const ScratchFolder& folder) {
  io::MetricsLog log(folder / "metrics");
  log.step(1, 0, 0.5);
  io::save_checkpoint(folder / "saved", log);
  log.evaluation(1, "accuracy", 0.75);
  log.step(2, 1, 0.25);
}

auto handler_of(int signal) {
#if defined(_WIN32)
  const auto handler = std::signal(signal, SIG_DFL);
  std::signal(signal, handler);
  return handler;
#else
  struct sigaction action {};
  ::sigaction(signal, nullptr, &action);
  return action.sa_handler;
#endif
}

/// Listed against the order of their names.
struct CheckedBytes {
  Buffer<Shape<5>, std::uint8_t> second{Tensor<Shape<5>, std::uint8_t>{'5', '6', '7', '8', '9'}};
  Buffer<Shape<4>, std::uint8_t> first{Tensor<Shape<4>, std::uint8_t>{'1', '2', '3', '4'}};
  SAMPAN_MEMBERS(second, first)
};

}  // namespace

TEST_CASE("metrics log: a resume drops the steps that are made again, and a line that was cut short") {
  const ScratchFolder folder;
  log_past_a_checkpoint(folder);
  const std::string kept = first_logged_step + "{\"accuracy\":0.75,\"step\":1}\n";
  CHECK(read_file(folder / "metrics") == kept + "{\"epoch\":1,\"loss\":0.25,\"step\":2}\n");
  std::ofstream(folder / "metrics", std::ios::app) << "{\"epo";

  io::MetricsLog log(folder / "metrics");
  io::load_checkpoint(folder / "saved", log);
  log.evaluation(1, "accuracy", 0.75);
  CHECK(read_file(folder / "metrics") == kept);
}

TEST_CASE("metrics log: a file to which another run has added loses nothing") {
  const ScratchFolder folder;
  log_past_a_checkpoint(folder);
  io::MetricsLog(folder / "metrics").step(1, 0, 0.5);
  const std::string before = read_file(folder / "metrics");
  CHECK(before.ends_with(first_logged_step));

  io::MetricsLog log(folder / "metrics");
  io::load_checkpoint(folder / "saved", log);
  CHECK(read_file(folder / "metrics") == before);
}

TEST_CASE("metrics log: refusals") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(io::MetricsLog(folder.path()), ContainsSubstring("cannot write it"));
  io::MetricsLog log(folder / "metrics");
  CHECK_THROWS_WITH(log.step(7, 0, NAN), ContainsSubstring("the loss is NaN at step 7"));
  CHECK_THROWS_WITH(log.step(7, 0, INFINITY), ContainsSubstring("the loss is infinite at step 7"));
  CHECK_THROWS_WITH(log.evaluation(7, "loss", 1), ContainsSubstring("'test_loss'"));
  CHECK(read_file(folder / "metrics").empty());
}

TEST_CASE("fixed settings: a checkpoint with other values is refused, with each change") {
  const ScratchFolder folder;
  io::FixedSettings settings{{{"a", "1"}, {"b", "2"}, {"c", "3"}}};
  io::save_checkpoint(folder / "saved", settings);
  CHECK_NOTHROW(io::load_checkpoint(folder / "saved", settings));
  settings.values["a"] = "4";
  settings.values["c"] = "5";
  CHECK_THROWS_WITH(io::load_checkpoint(folder / "saved", settings),
                    ContainsSubstring("a was 1, but is now 4; c was 3, but is now 5"));
}

TEST_CASE("stop signals: they are noted, and the earlier handlers come back unless the process is stopping") {
  const auto usual_interrupt = handler_of(SIGINT);
  const auto usual_terminate = handler_of(SIGTERM);
  {
    const io::StopSignals outer;
    CHECK(io::StopSignals::received() == 0);
    // Without a handler, these would end the test.
    std::raise(SIGINT);
    CHECK(io::StopSignals::received() == SIGINT);
    std::signal(SIGTERM, SIG_IGN);
    { const io::StopSignals inner; }
    std::raise(SIGTERM);
    CHECK(io::StopSignals::received() == SIGTERM);
    io::StopSignals::clear();
  }
  CHECK(io::StopSignals::received() == 0);
  CHECK(handler_of(SIGINT) == usual_interrupt);
  CHECK(handler_of(SIGTERM) == usual_terminate);
}

TEST_CASE("weights checksum: the bytes 123456789 have the check value of CRC-32") {
  CHECK(io::weights_checksum(CheckedBytes{}) == "cbf43926");
}

TEST_CASE("escape: a terminal's control sequences are spelt out") {
  CHECK(io::escape("h\xc3\xa9\x1b[2J\xff") == "h\xc3\xa9\\x1b[2J\\xff");
}

}  // namespace sampan::test
