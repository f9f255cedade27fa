// The bodies of core/os/decoder.hpp, for Linux and macOS.
#pragma once

#if !defined(_WIN32)

#include <iconv.h>

#include <cstdint>
#include <memory>
#include <sampan/core/os/decoder.hpp>

namespace sampan::detail {

SAMPAN_BODY Decoder decoder_for(const std::string& encoding) {
  auto* const opened = ::iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return {};
  const std::shared_ptr<void> converter(opened, [](iconv_t each) { ::iconv_close(each); });
  return [converter](std::string_view bytes, std::string& out) {
    char* from = const_cast<char*>(bytes.data());  // iconv only reads it
    std::size_t left = bytes.size();
    std::size_t room = 4 * left + 16;
    out.resize(out.size() + room);
    char* to = out.data() + out.size() - room;
    ::iconv(static_cast<iconv_t>(converter.get()), bytes.empty() ? nullptr : &from, &left, &to, &room);
    out.resize(out.size() - room);
    return bytes.size() - left;
  };
}

SAMPAN_BODY const char* known_encodings() { return "iconv -l lists them"; }

}  // namespace sampan::detail

#endif
