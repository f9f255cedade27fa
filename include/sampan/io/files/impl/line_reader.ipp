// The bodies of io/files/line_reader.hpp.
#pragma once

#include <cstring>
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

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY std::optional<std::string_view> LineReader::next() {
  std::size_t scanned = 0;
  while (true) {
    if (after_cr_ && start_ < text_.size()) start_ += std::exchange(after_cr_, false) && text_[start_] == '\n' ? 1 : 0;
    // It also stops at a zero byte, and so at the end of the string.
    scanned += std::strcspn(text_.c_str() + start_ + scanned, "\r\n");
    if (start_ + scanned < text_.size()) return take(scanned, text_[start_ + scanned]);
    if (scanned > longest_line) refuse_at(number_ + 1, "the line is longer than ", longest_line >> 20, " MiB");
    if (!refill()) return scanned > 0 ? std::optional(take(scanned, '\n')) : std::nullopt;
  }
}

SAMPAN_BODY std::string_view LineReader::take(std::size_t length, char end) {
  ++number_;
  if (end == '\0') refuse_at(number_, detail::zero_byte_fault);
  std::string_view line = std::string_view(text_).substr(start_, length);
  start_ = std::min(text_.size(), start_ + length + 1);
  after_cr_ = end == '\r';
  // On any line, since files are joined with cat.
  while (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
  return line;
}

SAMPAN_BODY bool LineReader::refill() {
  text_.erase(0, std::exchange(start_, 0));
  if (file_->text.read(text_)) return true;
  if (!file_->text.fault().empty()) refuse_at(number_ + 1, file_->text.fault());
  return false;
}

SAMPAN_BODY std::optional<std::string> TextLines::Reader::next() {
  while (const std::optional<std::string_view> line = lines.next()) {
    const std::string_view content = detail::trimmed(*line);
    if (content.empty()) continue;
    const auto start = static_cast<std::size_t>(content.data() - line->data());
    const std::size_t first = std::min(start, line->find('\t'));
    // Without a tab, npos + 1 is 0.
    const std::size_t end = std::max(start + content.size(), line->rfind('\t') + 1);
    return std::string(line->substr(first, end - first));
  }
  return std::nullopt;
}

SAMPAN_BODY LineReader::LineReader(const std::filesystem::path& path, const std::string& encoding)
    : file_(std::make_unique<File>(path, encoding)) {}

SAMPAN_BODY TextLines::TextLines(std::filesystem::path path, std::string encoding)
    : path_(std::move(path)), encoding_(std::move(encoding)) {}

}  // namespace sampan::io
