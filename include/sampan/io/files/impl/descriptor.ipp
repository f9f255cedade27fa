// The bodies of io/files/descriptor.hpp.
#pragma once

#include <sampan/io/files/descriptor.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string display_name(const std::filesystem::path& path) {
  return path.empty() ? "''" : printable(utf8_of(path), 4096);
}

SAMPAN_BODY std::filesystem::path path_of(const std::string& utf8) { return std::u8string(utf8.begin(), utf8.end()); }

SAMPAN_BODY std::string short_name(const std::filesystem::path& path) {
  const std::string name = utf8_of(path.filename());
  const std::string start = name.substr(0, 200);
  // Windows and macOS refuse half a character.
  return is_utf8(name) ? start.substr(0, utf8_prefix(start)) : start;
}

SAMPAN_BODY void fail_call(const std::string& file, const char* action, int code) {
  fail<IoError>(file, ": cannot ", action, ": ", std::generic_category().message(code));
}

}  // namespace sampan::detail
