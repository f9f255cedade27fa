// The bodies of io/files/descriptor.hpp.
#pragma once

#include <sampan/io/files/descriptor.hpp>

namespace sampan::detail {

SAMPAN_BODY Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

SAMPAN_BODY Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

SAMPAN_BODY std::string display_name(const std::filesystem::path& path) {
  return path.empty() ? "''" : printable(path.native(), 4096);
}

SAMPAN_BODY void fail_call(const std::string& file, const char* action, int code) {
  fail<IoError>(file, ": cannot ", action, ": ", std::generic_category().message(code));
}

}  // namespace sampan::detail
