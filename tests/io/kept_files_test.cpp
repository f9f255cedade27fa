// No save loses a file that is worth more than the new one.
#if !defined(_WIN32)
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sampan/io/checkpoint/folder.hpp>
#include <sampan/io/logs/metrics_log.hpp>
#include <sampan/io/weights/weights.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

template <class T = float>
Buffer<Shape<dyn>, T> kept_weights(const std::vector<float>& values) {
  return Buffer<Shape<dyn>, T>(Tensor<Shape<dyn>, T>(values));
}

template <class T>
void check_only_finite_weights_replace() {
  const ScratchFolder scratch;
  const std::filesystem::path path = scratch / "weights";
  io::save_weights(path, kept_weights<T>({1, -60000}));
  const std::string good = read_file(path);
  CHECK_THROWS_WITH(io::save_weights(path, kept_weights<T>({1, -NAN})), ContainsSubstring("holds NaN"));
  CHECK_THROWS_WITH(io::save_weights(path, kept_weights<T>({INFINITY, 1})), ContainsSubstring("an infinity"));
  CHECK(read_file(path) == good);
  CHECK(scratch.entries() == 1);
}

std::vector<double> kept_scores(const io::CheckpointFolder& folder) {
  std::vector<double> scores;
  for (const io::CheckpointInfo& each : io::list_checkpoints(folder.path())) scores.push_back(*each.score);
  return scores;
}

void save_scores(io::CheckpointFolder& folder, const std::vector<double>& scores) {
  std::int64_t step = 0;
  for (const double score : scores) folder.save_scored(++step, score, kept_weights({1}));
}

}  // namespace

TEST_CASE("weights that are not finite replace no file that is") {
  check_only_finite_weights_replace<float>();
  check_only_finite_weights_replace<double>();
  check_only_finite_weights_replace<bfloat16>();
  check_only_finite_weights_replace<float16>();

  const ScratchFolder scratch;
  io::save_checkpoint(scratch / "last", kept_weights({1, 2}));
  CHECK_THROWS_AS(io::save_checkpoint(scratch / "last", kept_weights({1, NAN})), ValueError);
  CHECK_THROWS_AS(io::save_weights(scratch / "last", kept_weights({1, NAN})), ValueError);
  CHECK_NOTHROW(io::save_weights(scratch / "to look at", kept_weights({1, NAN})));
}

TEST_CASE("weights that are not finite rotate no checkpoint away, and a mask may stay infinite") {
  const ScratchFolder scratch;
  io::CheckpointFolder folder(scratch.path(), {.keep_last = 2});
  for (const int step : {1, 2, 3}) folder.save(step, kept_weights({1, 2}), kept_weights({0, -INFINITY}));
  CHECK_THROWS_WITH(folder.save(4, kept_weights({1, INFINITY}), kept_weights({0, -INFINITY})),
                    ContainsSubstring("step-000000003") && ContainsSubstring("'model/"));
  CHECK_THROWS_AS(folder.save(5, kept_weights({1, 2}), kept_weights({0, NAN})), ValueError);
  CHECK(io::list_checkpoints(scratch.path()).size() == 2);
  CHECK(folder.latest()->step == 3);
}

TEST_CASE("a folder without a mode keeps both extremes of its scores") {
  const ScratchFolder scratch;
  io::CheckpointFolder folder(scratch.path(), {.keep_last = 1});
  save_scores(folder, {0.5, 0.4, 0.9, 0.6, 0.7});
  CHECK(kept_scores(folder) == std::vector{0.4, 0.9, 0.7});
  CHECK(folder.best()->score == 0.9);
}

TEST_CASE("a folder without a mode names no best among losses, and with one it names the lowest") {
  const ScratchFolder scratch;
  {
    io::CheckpointFolder folder(scratch.path(), {.keep_last = 1});
    save_scores(folder, {2, 2.1, 1, 0.25, 0.5, 0.75});
    CHECK(kept_scores(folder) == std::vector{2.1, 0.25, 0.75});
    CHECK_THROWS_WITH(folder.best(),
                      ContainsSubstring("from 2 to 0.25") && ContainsSubstring(".mode = ScoreMode::min"));
  }
  CHECK(io::CheckpointFolder(scratch.path(), {.mode = ScoreMode::min}).best()->step == 4);
  CHECK_THROWS_AS(io::CheckpointFolder(scratch.path(), {.lower_is_better = true, .mode = ScoreMode::max}), ValueError);
}

TEST_CASE("a checkpoint that the user has protected or moved costs no other its place") {
  const ScratchFolder scratch;
  io::CheckpointFolder folder(scratch.path(), {.keep_last = 2});
  permissions(folder.save_scored(1, 1, kept_weights({1})), std::filesystem::perms::owner_read);
  for (const int step : {2, 3}) folder.save(step, kept_weights({1}));
  std::filesystem::rename(folder.save(4, kept_weights({1})), scratch / "mine");
  folder.save_scored(5, 0, kept_weights({1}));
  for (const int step : {1, 3, 5}) CHECK(exists(scratch / detail::text("step-00000000", step, ".safetensors")));
  for (const int step : {6, 7, 8}) folder.save_scored(step, step, kept_weights({1}));
  CHECK(kept_scores(folder) == std::vector<double>{1, 0, 7, 8});
}

TEST_CASE("a save refuses a read-only file, and keeps a shared file's group") {
  const ScratchFolder scratch;
  const std::filesystem::path path = scratch.write("weights", "mine");
  permissions(path, std::filesystem::perms{0444});
  CHECK_THROWS_WITH(io::save_weights(path, kept_weights({1})), ContainsSubstring("read-only"));
  CHECK(read_file(path) == "mine");

#if defined(_WIN32)
  SKIP_TEST("Windows has no such groups");
#else
  // Root can give a file to any group, and another user to one of theirs.
  std::vector<gid_t> groups(256, 4242);
  if (::geteuid() != 0) groups.resize(static_cast<std::size_t>(std::max(0, ::getgroups(256, groups.data()))));
  std::erase(groups, ::getegid());
  if (groups.empty() || ::chown(path.c_str(), ::geteuid(), groups[0]) != 0) SKIP_TEST("this user has one group");
  REQUIRE(::chmod(path.c_str(), 0660) == 0);
  io::save_weights(path, kept_weights({1}));
  struct stat status {};
  REQUIRE(::stat(path.c_str(), &status) == 0);
  CHECK(status.st_gid == groups[0]);
  CHECK((status.st_mode & 0777) == 0660);
#endif
}

TEST_CASE("no file takes the number of a closed standard stream") {
#if defined(_WIN32)
  SKIP_TEST("on Windows the files have handles, not numbers");
#else
  const ScratchFolder scratch;
  io::save_weights(scratch / "weights", kept_weights({1}));
  const int number = GENERATE(STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO);
  const int usual = ::fcntl(number, F_DUPFD, 100);
  ::close(number);
  bool is_taken = false;
  {
    const io::MetricsLog log(scratch / "metrics", scratch / "board");
    const io::AtomicFile file(scratch / "file");
    const io::CheckpointFolder folder(scratch / "run");
    const io::SafetensorsReader reader(scratch / "weights");
    is_taken = ::fcntl(number, F_GETFD) >= 0;
  }
  ::dup2(usual, number);
  ::close(usual);
  CHECK_FALSE(is_taken);
#endif
}

TEST_CASE("a weights file with a zeroed tail or changed metadata is refused") {
  const ScratchFolder scratch;
  io::save_weights(scratch / "weights", kept_weights({1, 2, 3}), {{"epoch", "7"}});
  std::string content = read_file(scratch / "weights");
  SECTION("the tail") { content.replace(content.size() - 4, 4, 4, '\0'); }
  SECTION("the metadata") { content.replace(content.find(R"("7")"), 3, R"("8")"); }
  auto loaded = kept_weights({5, 5, 5});
  CHECK_THROWS_WITH(io::load_weights(scratch.write("weights", content), loaded), ContainsSubstring("its checksum"));
  CHECK(loaded.to_vector() == std::vector<float>{5, 5, 5});
}

}  // namespace sampan::test
