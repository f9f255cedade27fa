// The bodies of core/os/decoder.hpp, for Windows, which has numbered code pages in place of iconv.
#pragma once

#if defined(_WIN32)

#include <algorithm>
#include <array>
#include <charconv>
#include <sampan/core/os/decoder.hpp>
#include <sampan/core/os/win32.hpp>
#include <utility>

namespace sampan::detail {
namespace win32 {

inline constexpr unsigned ascii_page = 20127;

/// The code page of one of iconv's names, given in capitals and without dashes; or 0.
inline unsigned page_of(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, unsigned>, 14> named{{{"ASCII", ascii_page},
                                                                         {"BIG5", 950},
                                                                         {"EUCJP", 20932},
                                                                         {"EUCKR", 949},
                                                                         {"GB18030", 54936},
                                                                         {"GB2312", 936},
                                                                         {"GBK", 936},
                                                                         {"KOI8R", 20866},
                                                                         {"KOI8U", 21866},
                                                                         {"LATIN1", 28591},
                                                                         {"SHIFTJIS", 932},
                                                                         {"SJIS", 932},
                                                                         {"USASCII", ascii_page},
                                                                         {"UTF8", utf8_page}}};
  for (const auto& [known, page] : named) {
    if (name == known) return page;
  }
  constexpr std::array<std::pair<std::string_view, unsigned>, 3> numbered{
      {{"CP", 0}, {"WINDOWS", 0}, {"ISO8859", 28590}}};
  for (const auto& [prefix, first] : numbered) {
    if (!name.starts_with(prefix)) continue;
    unsigned number = 0;
    const char* const end = name.data() + name.size();
    // The pages below 4 stand for the machine's own settings.
    if (std::from_chars(name.data() + prefix.size(), end, number).ptr == end && first + number > 3)
      return first + number;
  }
  return 0;
}

/// Appends the first character to `wide`, and returns its length; or 0 if it is wrong or cut short.
inline std::size_t take_from_page(unsigned page, std::string_view bytes, std::wstring& wide) {
  constexpr Dword refuses_invalid = 8;
  std::array<wchar_t, 4> units{};
  for (std::size_t length = 1; length <= std::min(bytes.size(), units.size()); ++length) {
    const int count = to_wide(page, refuses_invalid, bytes.data(), static_cast<int>(length), units.data(), 4);
    if (count == 0) continue;
    wide.append(units.data(), static_cast<std::size_t>(count));
    return length;
  }
  return 0;
}

/// The same for UTF-16 and UTF-32, whose units have `width` bytes.
inline std::size_t take_from_units(std::size_t width, bool big_endian, std::string_view bytes, std::wstring& wide) {
  const auto unit = [&](std::size_t start) {
    std::uint32_t value = 0;
    for (std::size_t i = 0; i < width; ++i) {
      value = value << 8 | static_cast<unsigned char>(bytes[start + (big_endian ? i : width - 1 - i)]);
    }
    return value;
  };
  if (bytes.size() < width) return 0;
  const std::uint32_t first = unit(0);
  if (width == 2 && first >> 10 == 0x36 && bytes.size() >= 4 && unit(2) >> 10 == 0x37) {
    wide += {static_cast<wchar_t>(first), static_cast<wchar_t>(unit(2))};
    return 4;
  }
  if (first >> 11 == 0x1b || first > 0x10ffff) return 0;  // half a surrogate pair, or no character
  if (first > 0xffff) wide += static_cast<wchar_t>(0xd7c0 + (first >> 10));
  wide += static_cast<wchar_t>(first > 0xffff ? 0xdc00 + (first & 0x3ff) : first);
  return width;
}

template <class Take>
Decoder decoder_from(Take take) {
  return [take](std::string_view bytes, std::string& out) {
    std::wstring wide;
    std::size_t used = 0;
    for (std::size_t length = 1; length > 0 && used < bytes.size(); used += length)
      length = take(bytes.substr(used), wide);
    out += to_utf8(wide);
    return used;
  };
}

}  // namespace win32

SAMPAN_BODY Decoder decoder_for(const std::string& encoding) {
  std::string name;
  for (const char letter : encoding) {
    if (letter != '-' && letter != '_')
      name += letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 32) : letter;
  }
  for (const std::string order : {"", "LE", "BE"}) {
    if (name != "UTF16" + order && name != "UTF32" + order) continue;
    return win32::decoder_from([width = name[3] == '1' ? 2U : 4U, big = order == "BE"](auto bytes, std::wstring& wide) {
      return win32::take_from_units(width, big, bytes, wide);
    });
  }
  const unsigned page = win32::page_of(name);
  // This also refuses the pages that have shift states, or that do not extend ASCII.
  std::wstring trial;
  if (page == 0 || win32::take_from_page(page, "a", trial) == 0 || trial != L"a") return {};
  return win32::decoder_from([page](std::string_view bytes, std::wstring& wide) -> std::size_t {
    // Windows would read a byte above 127 as ASCII by dropping its top bit.
    if ((bytes[0] & 0x80) != 0) return page == win32::ascii_page ? 0 : win32::take_from_page(page, bytes, wide);
    wide += static_cast<wchar_t>(bytes[0]);
    return 1;
  });
}

SAMPAN_BODY const char* known_encodings() { return "name its code page, such as CP1252 or CP936"; }

}  // namespace sampan::detail

#endif
