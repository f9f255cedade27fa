#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <sampan/io/files/atomic_file.hpp>
#include <string>
#include <thread>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::test {
namespace {

void replace_atomically(const std::filesystem::path& path, std::string_view content) {
  io::AtomicFile file(path);
  file.write(bytes_of(content));
  file.commit();
}

/// Makes writes past a size fail, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &previous_);
    const rlimit limit{bytes, previous_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &previous_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit previous_{};
  void (*handler_)(int);
};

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

TEST_CASE("AtomicFile creates folders, follows links, keeps the mode and takes long names") {
  const ScratchFolder folder;
  const auto path = folder / "a/b/weights";
  replace_atomically(path, "one");
  const auto mode = std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  permissions(path, mode);
  std::filesystem::create_symlink("a/b/weights", folder / "link");
  replace_atomically(folder / "link", "two");
  CHECK(is_symlink(folder / "link"));
  CHECK(read_file(path) == "two");
  CHECK(status(path).permissions() == mode);

  replace_atomically(folder / std::string(255, 'n'), "three");
  CHECK(read_file(folder / std::string(255, 'n')) == "three");
}

TEST_CASE("AtomicFile replaces only regular files") {
  const ScratchFolder folder;
  REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
  std::filesystem::create_symlink("loop", folder / "loop");
  folder.write("file", "");
  for (const auto& path :
       {folder.path(), folder / "pipe", folder / "new/", folder / "loop", folder / "file/below", {}}) {
    CAPTURE(path);
    CHECK_THROWS_WITH(io::AtomicFile(path), ContainsSubstring(path.string()) && ContainsSubstring("cannot write it"));
  }
  CHECK(folder.entries() == 3);
}

TEST_CASE("AtomicFile lets writers race for one path", "[threads]") {
  const ScratchFolder folder;
  std::atomic<int> faults = 0;
  const auto keep_saving = [&](char letter) {
    for (int round = 0; round < 30; ++round) {
      try {
        replace_atomically(folder / "weights", std::string(5000, letter));
        const std::string seen = read_file(folder / "weights");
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
