// What tests need of the operating system. Where it lacks something, the rest of the case runs, and counts as skipped.
#pragma once

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>

#if !defined(_WIN32)
#include <sys/resource.h>
#include <sys/stat.h>
#endif

#include "support/catch.hpp"

namespace sampan::test {

inline void skip_part(const char* reason) { SKIP_TEST(reason); }

#if defined(_WIN32)

inline bool make_link(const std::filesystem::path& /*target*/, const std::filesystem::path& /*link*/) {
  skip_part("MinGW has no symbolic links");
  return false;
}

inline bool make_pipe(const std::filesystem::path& /*path*/) {
  skip_part("a folder of Windows holds no pipes");
  return false;
}

/// An empty value removes the variable.
inline void set_variable(const char* name, const std::string& value) { ::_putenv_s(name, value.c_str()); }

struct FileSizeLimit {
  static constexpr bool exists = false;
  explicit FileSizeLimit(int /*bytes*/) {}
};

#else

inline bool make_link(const std::filesystem::path& target, const std::filesystem::path& link) {
  create_symlink(target, link);
  return true;
}

inline bool make_pipe(const std::filesystem::path& path) {
  REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
  return true;
}

inline void set_variable(const char* name, const std::string& value) {
  REQUIRE((value.empty() ? ::unsetenv(name) : ::setenv(name, value.c_str(), 1)) == 0);
}

/// Makes writes past a size fail, as on a full disk.
class FileSizeLimit {
 public:
  static constexpr bool exists = true;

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

#endif

}  // namespace sampan::test
