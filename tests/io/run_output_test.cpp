#include <filesystem>
#include <fstream>
#include <sampan/io/checkpoint.hpp>
#include <sampan/io/run_output.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/system.hpp"

namespace sampan::test {
namespace {

io::RunOutput::Write writing(const std::string& content) {
  return [content](const std::filesystem::path& path) { std::ofstream(path) << content; };
}

void failing_write(const std::filesystem::path& /*path*/) { throw ValueError("too large"); }

}  // namespace

TEST_CASE("RunOutput refuses a second run by any path, until the first has ended") {
  const ScratchFolder scratch;
  const bool has_link = make_link("model", scratch / "link");
  {
    const auto file = io::RunOutput::file(scratch / "model");
    const auto folder = io::RunOutput::folder(scratch / "models");
    CHECK_THROWS_WITH(io::RunOutput::file(scratch / (has_link ? "link" : "./model")), ContainsSubstring("another run"));
    CHECK_THROWS_WITH(io::RunOutput::folder(scratch / "models/"), ContainsSubstring("another run"));
    CHECK_NOTHROW(io::RunOutput::file(scratch / "other"));
    CHECK_NOTHROW(io::RunOutput::folder(scratch / "models", {.standby = true}));
  }
  CHECK_NOTHROW(io::RunOutput::file(scratch / "model"));
  CHECK(scratch.entries() == (has_link ? 2 : 1));
}

TEST_CASE("RunOutput replaces its own file and keeps any other, also after a resume") {
  const ScratchFolder scratch;
  const std::filesystem::path path = scratch.write("model.bin", "old");
  {
    auto first = io::RunOutput::file(path);
    CHECK(first.save(path, writing("a1")) == scratch / "earlier-1.bin");
    CHECK_FALSE(first.save(path, writing("a2")));
    io::save_checkpoint(scratch / "stopped", first);
  }
  const bool another_runs = GENERATE(false, true);
  if (another_runs) io::RunOutput::file(path).save(path, writing("b1"));
  auto resumed = io::RunOutput::file(path);
  io::load_checkpoint(scratch / "stopped", resumed);
  CHECK(resumed.owns(path) != another_runs);
  CHECK(resumed.save(path, writing("a3")).has_value() == another_runs);
  CHECK(read_file(path) == "a3");
  CHECK(read_file(scratch / "earlier-1.bin") == "old");
  CHECK(read_file(scratch / "earlier-3.bin") == (another_runs ? "b1" : ""));
}

TEST_CASE("RunOutput lists the files of the latest run in its folder") {
  const ScratchFolder scratch;
  const auto run = [&](const char* content, int epochs) {
    auto output = io::RunOutput::folder(scratch.path());
    for (int epoch = 0; epoch < epochs; ++epoch) output.save(scratch / detail::text(epoch, "/model"), writing(content));
    return output;
  };
  CHECK(io::RunOutput::latest_files(scratch.path()).empty());
  io::save_checkpoint(scratch / "stopped", run("a", 2));
  run("b", 1);
  CHECK(io::RunOutput::latest_files(scratch.path()) == std::vector{scratch / "0/model"});
  auto resumed = io::RunOutput::folder(scratch / "");
  io::load_checkpoint(scratch / "stopped", resumed);
  resumed.save(scratch / "2/model", writing("a"));
  CHECK(io::RunOutput::latest_files(scratch.path()) == std::vector{scratch / "1/model", scratch / "2/model"});
  CHECK_THROWS_AS(resumed.save(scratch / "../model", writing("a")), ValueError);
}

TEST_CASE("RunOutput finds early what cannot be saved, and a failure leaves nothing behind") {
  const ScratchFolder scratch;
  const std::filesystem::path path = scratch.write("model", "old");
  {
    auto output = io::RunOutput::file(path);
    output.check(path, writing("trial"));
    CHECK_THROWS_WITH(output.check(path, failing_write), StartsWith(path.string()) && ContainsSubstring("too large"));
    CHECK_THROWS_AS(output.save(path, failing_write), ValueError);
  }
  CHECK(read_file(path) == "old");
  CHECK(scratch.entries() == 1);
}

TEST_CASE("a checkpoint from before a program had its RunOutput still loads") {
  const ScratchFolder scratch;
  int step = 7;
  io::save_checkpoint(scratch / "stopped", io::named("step", step));
  step = 0;
  auto output = io::RunOutput::file(scratch / "model");
  io::load_checkpoint(scratch / "stopped", io::named("step", step), output);
  CHECK(step == 7);
}

}  // namespace sampan::test
