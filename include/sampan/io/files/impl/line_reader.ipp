// The bodies of io/files/line_reader.hpp.
#pragma once

#include <sampan/io/files/line_reader.hpp>

namespace sampan::detail {

SAMPAN_BODY std::size_t space_length(std::string_view rest) {
  if (rest.empty()) return 0;
  if (rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r')) return 1;
  if (rest.starts_with("\xc2\xa0")) return 2;
  return rest.starts_with("\xe3\x80\x80") || rest.starts_with("\xe2\x80\xaf") ? 3 : 0;
}

SAMPAN_BODY std::string_view trimmed(std::string_view rest) {
  while (const std::size_t length = space_length(rest)) rest.remove_prefix(length);
  for (std::size_t length = 1; length <= std::min<std::size_t>(3, rest.size()); ++length) {
    if (space_length(rest.substr(rest.size() - length)) == length) rest.remove_suffix(std::exchange(length, 0));
  }
  return rest;
}

SAMPAN_BODY std::string lowercased(std::string_view given) {
  std::string lower(given);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

SAMPAN_BODY bool Utf16Decoder::decode(std::string_view bytes, std::string& out) {
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const unsigned unit = static_cast<unsigned char>(bytes[at + high_byte_]) * 256U +
                          static_cast<unsigned char>(bytes[at + 1 - high_byte_]);
    if ((unit >> 10 == 0x37) != (lead_ != 0)) return false;
    if (unit >> 10 == 0x36) {
      lead_ = unit;
    } else {
      append(lead_ != 0 ? 0x10000 + ((std::exchange(lead_, 0) & 0x3ff) << 10) + (unit & 0x3ff) : unit, out);
    }
  }
  return bytes.size() % 2 == 0 && !(bytes.empty() && lead_ != 0);
}

SAMPAN_BODY void Utf16Decoder::append(unsigned code, std::string& out) {
  const unsigned following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(following == 0 ? code : (0xff80U >> following) | code >> 6 * following);
  for (unsigned left = following; left > 0; --left) out += static_cast<char>(0x80 | (code >> 6 * (left - 1) & 0x3f));
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY std::optional<std::string_view> LineReader::next() {
  std::size_t scanned = 0;
  while (true) {
    if (after_cr_ && start_ < text_.size()) start_ += std::exchange(after_cr_, false) && text_[start_] == '\n' ? 1 : 0;
    const auto is_end = [](char byte) { return byte == '\n' || byte == '\r' || byte == '\0'; };
    const auto end = std::find_if(text_.begin() + static_cast<std::ptrdiff_t>(start_ + scanned), text_.end(), is_end);
    scanned = static_cast<std::size_t>(end - text_.begin()) - start_;
    if (end != text_.end()) return take(scanned, *end);
    if (scanned > longest_line) refuse_at(number_ + 1, "the line is longer than ", longest_line >> 20, " MiB");
    if (!refill()) return scanned > 0 ? std::optional(take(scanned, '\n')) : std::nullopt;
  }
}

SAMPAN_BODY std::string_view LineReader::take(std::size_t length, char end) {
  ++number_;
  if (end == '\0') {
    refuse_at(number_,
              "it has a zero byte, so this is a workbook or another binary file, or UTF-16 without its mark; "
              "save it as UTF-8 text");
  }
  std::string_view line = std::string_view(text_).substr(start_, length);
  start_ = std::min(text_.size(), start_ + length + 1);
  after_cr_ = end == '\r';
  // On any line, since files are joined with cat.
  while (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  return line;
}

SAMPAN_BODY bool LineReader::refill() {
  text_.erase(0, std::exchange(start_, 0));
  std::string bytes(std::size_t{1} << 16, '\0');
  bytes.resize(file_->stream.read(bytes.data(), bytes.size()));
  if (!std::exchange(begun_, true) && (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))) {
    utf16_.emplace(bytes[0] == '\xfe');
  }
  if (!utf16_) {
    text_ += bytes;
  } else if (!utf16_->decode(bytes, text_)) {
    refuse_at(number_ + 1 + std::ranges::count(text_, '\n'), "its UTF-16 is damaged or cut short");
  }
  return !bytes.empty();
}

SAMPAN_BODY std::optional<std::string> TextLines::Reader::next() {
  while (const std::optional<std::string_view> line = lines.next()) {
    if (const std::string_view content = detail::trimmed(*line); !content.empty()) return std::string(content);
  }
  return std::nullopt;
}

SAMPAN_BODY LineReader::LineReader(const std::filesystem::path& path) : file_(std::make_unique<File>(path)) {}

SAMPAN_BODY TextLines::TextLines(std::filesystem::path path) : path_(std::move(path)) {}

}  // namespace sampan::io
