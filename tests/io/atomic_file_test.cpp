#include <atomic>
#include <filesystem>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/io/files/byte_source.hpp>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/system.hpp"

namespace sampan::test {
namespace {

void replace_atomically(const std::filesystem::path& path, std::string_view content) {
  io::AtomicFile file(path);
  file.write(bytes_of(content));
  file.commit();
}

}  // namespace

TEST_CASE("AtomicFile shows the new content only after commit") {
  const ScratchFolder folder;
  const auto path = folder.write("gewichte für morgen", "old");
  {
    io::AtomicFile abandoned(path);
    abandoned.write(bytes_of("never"));
  }
  CHECK(folder.entries() == 1);
  io::AtomicFile file(path);
  file.write(bytes_of("new"));
  CHECK(read_file(path) == "old");
  file.commit();
  CHECK(read_file(path) == "new");
  CHECK(folder.entries() == 1);
  CHECK_THROWS_AS(file.write(bytes_of("late")), IoError);
}

TEST_CASE("AtomicFile keeps the old file when a write fails") {
  if (!FileSizeLimit::exists) SKIP_TEST("this system cannot limit the size of a file");
  const ScratchFolder folder;
  const auto path = folder.write("weights", "old");
  io::AtomicFile file(path);
  std::string message;
  try {
    const FileSizeLimit limit(100);
    file.write(bytes_of(std::string(1000, 'x')));
  } catch (const IoError& error) {
    message = error.what();
  }
  CHECK_THAT(message, StartsWith(path.string() + ": cannot write it"));
  CHECK_THROWS_AS(file.commit(), IoError);
  CHECK(read_file(path) == "old");
  CHECK(folder.entries() == 1);
}

TEST_CASE("AtomicFile clears what a killed writer left, but not the file of a live one") {
  const ScratchFolder folder;
  const auto leftover = folder.write(".weights.sampan-partial-0", "half");
  const auto second_leftover = folder.write(".weights.sampan-partial-3", "half");
  io::AtomicFile live(folder / "weights");
  CHECK(read_file(leftover).empty());
  CHECK_FALSE(exists(second_leftover));
  live.write(bytes_of("first"));
  replace_atomically(folder / "weights", "second");
  live.commit();
  CHECK(read_file(folder / "weights") == "first");
  CHECK(folder.entries() == 1);
}

TEST_CASE("AtomicFile creates folders, follows links and keeps the mode") {
  const ScratchFolder folder;
  const auto path = folder / "a/b/weights";
  replace_atomically(path, "one");
  const auto mode = std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  permissions(path, mode);
  CHECK(read_file(path) == "one");
  if (!make_link("a/b/weights", folder / "link")) return;
  replace_atomically(folder / "link", "two");
  CHECK(is_symlink(folder / "link"));
  CHECK(read_file(path) == "two");
  CHECK(status(path).permissions() == mode);
}

TEST_CASE("AtomicFile takes the longest names, in any script") {
  const ScratchFolder folder;
  std::string chinese;
  for (int i = 0; i < 85; ++i) chinese += "模";
  for (const std::string& name : {chinese, std::string(255, 'n')}) {
    if (std::error_code error; std::ofstream(folder / name), !remove(folder / name, error)) {
      SKIP_TEST("this system takes no path so long");
    }
    replace_atomically(folder / name, "three");
    CHECK(read_file(folder / name) == "three");
  }
}

TEST_CASE("a file that is being read is replaced, or else stays whole") {
  const ScratchFolder folder;
  const auto path = folder.write("weights", "old");
  const detail::ByteSource reader(path);
  try {
    replace_atomically(path, "newer");
    CHECK(read_file(path) == "newer");
  } catch (const IoError& error) {
#if !defined(_WIN32)
    FAIL("only Windows may refuse");
#endif
    CHECK_THAT(error.what(), ContainsSubstring("cannot replace it"));
    CHECK(read_file(path) == "old");
  }
  CHECK(reader.read_text(0, 9) == "old");
  CHECK(folder.entries() == 1);
}

TEST_CASE("AtomicFile replaces only regular files") {
  const ScratchFolder folder;
  std::vector<std::filesystem::path> paths{folder.path(), folder / "new/", folder.write("file", "") / "below", {}};
  if (make_pipe(folder / "pipe")) paths.push_back(folder / "pipe");
  if (make_link("loop", folder / "loop")) paths.push_back(folder / "loop");
  const auto entries = folder.entries();
  for (const auto& path : paths) {
    CAPTURE(path);
    CHECK_THROWS_WITH(io::AtomicFile(path), ContainsSubstring(path.string()) && ContainsSubstring("cannot write it"));
  }
  CHECK(folder.entries() == entries);
}

TEST_CASE("AtomicFile lets writers race for one path", "[threads]") {
  const ScratchFolder folder;
  std::atomic<int> faults = 0;
  const auto keep_saving = [&](char letter) {
    for (int round = 0; round < 30; ++round) {
      try {
        replace_atomically(folder / "weights", std::string(5000, letter));
        const std::string seen = detail::ByteSource(folder / "weights").read_text(0, 9999);
        if (seen != std::string(5000, seen[0])) ++faults;
      } catch (const IoError&) {
        ++faults;
      }
    }
  };
  std::thread other(keep_saving, 'a');
  keep_saving('b');
  other.join();
  CHECK(faults == 0);
  CHECK(folder.entries() == 1);
}

}  // namespace sampan::test
