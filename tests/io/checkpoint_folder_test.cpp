#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <sampan/io/checkpoint/folder.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/system.hpp"

namespace sampan::test {
namespace {

using Marker = Buffer<Shape<dyn>>;

Marker marker(std::int64_t step, Index size = 1) { return Marker(Tensor<Shape<dyn>>::full(step, {size})); }

std::set<std::int64_t> steps_in(const std::filesystem::path& folder) {
  std::set<std::int64_t> steps;
  for (const io::CheckpointInfo& each : io::list_checkpoints(folder)) steps.insert(each.step);
  return steps;
}

template <class Change>
void edit_file(const ScratchFolder& folder, const std::string& name, const Change& change) {
  std::string content = read_file(folder / name);
  change(content);
  folder.write(name, content);
}

}  // namespace

TEST_CASE("CheckpointFolder keeps the last and the best, also from one run to the next") {
  const int trial = GENERATE(range(0, 12));
  const auto pick = [&](int what, unsigned choices) {
    return static_cast<int>(detail::philox(9, trial, what).words[0] % choices);
  };
  const io::CheckpointFolderOptions options{1 + pick(0, 3), pick(1, 3), pick(2, 2) == 0, false};
  CAPTURE(trial, options.keep_last, options.keep_best, *options.lower_is_better);
  const ScratchFolder scratch;
  std::set<std::pair<int, std::int64_t>> ranking;
  for (std::int64_t step = 0; step < 8; ++step) {
    io::CheckpointFolder folder(scratch / "a/b", options);
    const int score = pick(10 + static_cast<int>(step), 5);
    folder.save_scored(step, score == 0 ? NAN : score, marker(step));
    if (score != 0) ranking.emplace(*options.lower_is_better ? score : -score, step);

    std::set<std::int64_t> expected;
    for (auto place = ranking.begin(); place != ranking.end() && std::ssize(expected) < options.keep_best; ++place) {
      expected.insert(place->second);
    }
    if (!expected.empty()) CHECK(folder.best()->step == ranking.begin()->second);
    for (int back = 0; back < options.keep_last && back <= step; ++back) expected.insert(step - back);
    REQUIRE(steps_in(folder.path()) == expected);
    CHECK(folder.latest()->step == step);
  }
}

TEST_CASE(
    "CheckpointFolder refuses a second run, one that forgets to resume, a step that goes back, and bad settings") {
  const ScratchFolder scratch;
  {
    io::CheckpointFolder folder(scratch.path());
    CHECK_FALSE((folder.latest() || folder.best()));
    CHECK_THROWS_WITH(io::CheckpointFolder(scratch.path()), ContainsSubstring("another run"));
    folder.save_scored(20, 0.5, marker(20));
    CHECK(folder.save(20, marker(20)).filename() == "step-000000020.safetensors");
    CHECK(folder.best()->score == 0.5);
    CHECK(io::SafetensorsReader(folder.best()->path).metadata().at("sampan.score") == "0.5");
    CHECK_THROWS_WITH(folder.save(10, marker(10)), ContainsSubstring("step 10 after step 20"));
    CHECK_THROWS_AS(folder.save(-1, marker(0)), ValueError);
  }
  {
    io::CheckpointFolder folder(scratch.path());
    Marker loaded = marker(0);
    CHECK_THROWS_WITH(folder.save(30, loaded), ContainsSubstring("call resume first"));
    folder.resume(loaded);
    CHECK_NOTHROW(folder.save(30, loaded));
  }
  CHECK_THROWS_AS(io::CheckpointFolder(scratch.path(), {.keep_last = 0}), ValueError);
  CHECK_THROWS_WITH(io::CheckpointFolder(scratch.write("file", "")), ContainsSubstring("need a folder"));
}

TEST_CASE("CheckpointFolder clears what a killed save left, and no file of the user's") {
  const ScratchFolder scratch;
  const std::filesystem::path leftover = scratch.write(".step-000000007.safetensors.sampan-partial-123-0", "half");
  const std::vector<std::string> others{"notes", "step-1.safetensors", "step-000000001 copy.safetensors",
                                        ".weights.sampan-partial-1-0"};
  for (const std::string& name : others) scratch.write(name, "mine");
  io::CheckpointFolder folder(scratch.path(), {.keep_last = 1});
  CHECK_FALSE(exists(leftover));
  Marker loaded = marker(0);
  CHECK_FALSE(folder.resume(loaded).loaded);
  for (const std::int64_t step : {5LL, 12'345'678'901LL}) folder.save(step, loaded);
  CHECK(steps_in(scratch.path()) == std::set<std::int64_t>{12'345'678'901});
  for (const std::string& name : others) CHECK(read_file(scratch / name) == "mine");
}

TEST_CASE("CheckpointFolder falls back from damaged files, and from nothing else") {
  const ScratchFolder scratch;
  io::CheckpointFolder folder(scratch.path());
  for (const int step : {1, 2, 3}) folder.save(step, marker(step));
  Marker loaded = marker(0);
  const auto flip_last = [](std::string& content) { content.back() ^= 1; };

  SECTION("a changed bit and a cut") {
    edit_file(scratch, "step-000000003.safetensors", flip_last);
    edit_file(scratch, "step-000000002.safetensors", [](std::string& content) { content.resize(40); });
    const io::ResumeReport report = folder.resume(loaded);
    CHECK(report.loaded->step == 1);
    CHECK(loaded.at(0) == 1);
    REQUIRE(report.damaged.size() == 2);
    CHECK_THAT(report.damaged[0], ContainsSubstring("step-000000003") && ContainsSubstring("checksum"));
    CHECK_THAT(report.damaged[1], ContainsSubstring("cut short"));
    CHECK(exists(scratch / "step-000000003.safetensors.damaged"));
    CHECK_NOTHROW(folder.save(2, loaded));
    return;
  }
  SECTION("all are damaged") {
    for (const int step : {1, 2, 3}) edit_file(scratch, detail::text("step-00000000", step, ".safetensors"), flip_last);
    CHECK_THROWS_WITH(folder.resume(loaded), ContainsSubstring("every checkpoint is damaged"));
  }
  SECTION("the newest does not fit") {
    folder.save(3, marker(3, 2));
    CHECK_THROWS_WITH(folder.resume(loaded), ContainsSubstring("does not fit"));
  }
  SECTION("the newest is from a later release") {
    edit_file(scratch, "step-000000003.safetensors",
              [](std::string& content) { content.replace(content.find(R"(point":"1)"), 9, R"(point":"7)"); });
    CHECK_THROWS_WITH(folder.resume(loaded), ContainsSubstring("version 7"));
  }
  CHECK(loaded.at(0) == 0);
  CHECK(steps_in(scratch.path()) == std::set<std::int64_t>{1, 2, 3});
}

TEST_CASE("CheckpointFolder keeps the previous checkpoint when a save runs out of room") {
  if (!FileSizeLimit::exists) SKIP_TEST("this system cannot limit the size of a file");
  const ScratchFolder scratch;
  io::CheckpointFolder folder(scratch.path(), {.keep_last = 1});
  folder.save(1, marker(1, 5000));
  const auto entries = scratch.entries();

  std::string message;
  try {
    const FileSizeLimit limit(4096);
    folder.save(2, marker(2, 5000));
  } catch (const IoError& error) {
    message = error.what();
  }

  CHECK_THAT(message, ContainsSubstring("cannot write it"));
  CHECK(scratch.entries() == entries);
  Marker loaded = marker(0, 5000);
  CHECK(folder.resume(loaded).loaded->step == 1);
  CHECK(loaded.at(4999) == 1);
}

}  // namespace sampan::test
