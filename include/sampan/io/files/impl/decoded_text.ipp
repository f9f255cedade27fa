// The bodies of io/files/decoded_text.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <sampan/io/files/decoded_text.hpp>
#include <sampan/io/files/printable.hpp>
#include <string_view>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY DecodedText::DecodedText(const ByteSource& source, const std::string& encoding)
    : stream_(source), encoding_(encoding.empty() ? "UTF-8" : encoding), has_option_(!encoding.empty()) {
  constexpr std::array<std::pair<std::string_view, const char*>, 4> marks{{{"\xef\xbb\xbf", "UTF-8"},
                                                                           {"\xfe\xff", "UTF-16BE"},
                                                                           {"\xff\xfe", "UTF-16LE"},
                                                                           {{"\xff\xfe\0\0", 4}, "UTF-32LE"}}};
  fetch();
  for (const auto& [mark, name] : marks) {
    if (!bytes_.starts_with(mark)) continue;
    encoding_ = name;
    has_mark_ = true;
  }
  if (encoding_ == "UTF-8") return;
  converter_ = decoder_for(encoding_);
  if (!converter_) {
    fail<ValueError>(source.name(), ": this system knows no encoding ", in_quotes(encoding_), "; ", known_encodings());
  }
}

SAMPAN_BODY bool DecodedText::read(std::string& out) {
  // What is left after a conversion is a character that the block's end has cut, unless it is longer than any.
  constexpr std::size_t longest_character = 8;
  const std::size_t before = out.size();
  do {
    convert(out);
    if (out.size() > before) return true;
  } while (bytes_.size() < longest_character && fetch());
  if (bytes_.empty()) {
    convert(out);
  } else if (has_mark_ && converter_) {
    fault_ = text("its ", encoding_, " is damaged or cut short");
  } else if (!converter_ && bytes_.find('\0') != std::string::npos) {
    fault_ = zero_byte_fault;
  } else {
    fault_ = text(in_quotes(bytes_.substr(0, std::min(bytes_.find_first_of("\r\n"), longest_character))), " is not ",
                  encoding_, "; save the file as UTF-8",
                  has_option_ && !has_mark_ ? ", or set the option encoding to its own, such as CP1252 or GBK"
                                            : ", as with iconv -f CP1252 -t UTF-8");
  }
  return out.size() > before;
}

SAMPAN_BODY bool DecodedText::fetch() {
  constexpr std::size_t block = std::size_t{1} << 16;
  std::array<char, block> fetched;  // NOLINT(*-member-init): only what is read is used
  const std::size_t count = stream_.read(fetched.data(), block);
  bytes_.append(fetched.data(), count);
  ended_ = count == 0;
  return !ended_;
}

SAMPAN_BODY void DecodedText::convert(std::string& out) {
  if (!converter_) {
    const std::size_t sound = utf8_prefix(bytes_);
    out.append(bytes_, 0, sound);
    bytes_.erase(0, sound);
    return;
  }
  // Without bytes it would give up a letter whose accent may be in the next block.
  if (ended_ || !bytes_.empty()) bytes_.erase(0, converter_(bytes_, out));
}

}  // namespace sampan::detail
