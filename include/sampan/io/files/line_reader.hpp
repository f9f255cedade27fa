// The lines of a text file, however it was saved.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <sampan/io/files/unpacking_stream.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace sampan {
namespace detail {

/// The length of the space that `rest` starts with, or 0. No-break and ideographic spaces count.
inline std::size_t space_length(std::string_view rest) {
  if (rest.empty()) return 0;
  if (rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r')) return 1;
  if (rest.starts_with("\xc2\xa0")) return 2;
  return rest.starts_with("\xe3\x80\x80") || rest.starts_with("\xe2\x80\xaf") ? 3 : 0;
}

inline std::string_view trimmed(std::string_view rest) {
  while (const std::size_t length = space_length(rest)) rest.remove_prefix(length);
  for (std::size_t length = 1; length <= std::min<std::size_t>(3, rest.size()); ++length) {
    if (space_length(rest.substr(rest.size() - length)) == length) rest.remove_suffix(std::exchange(length, 0));
  }
  return rest;
}

/// Only ASCII letters change.
inline std::string lowercased(std::string_view given) {
  std::string lower(given);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

/// Turns UTF-16 into UTF-8, in pieces of any even size.
class Utf16Decoder {
 public:
  explicit Utf16Decoder(bool big_endian) : high_byte_(big_endian ? 0 : 1) {}

  /// False at a surrogate without its partner.
  bool decode(std::string_view bytes, std::string& out) {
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

 private:
  static void append(unsigned code, std::string& out) {
    const unsigned following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    out += static_cast<char>(following == 0 ? code : (0xff80U >> following) | code >> 6 * following);
    for (unsigned left = following; left > 0; --left) out += static_cast<char>(0x80 | (code >> 6 * (left - 1) & 0x3f));
  }

  std::size_t high_byte_;
  unsigned lead_ = 0;
};

}  // namespace detail

namespace io {

/// Reads UTF-8, or UTF-16 with a byte-order mark, also from gzip. A line ends with LF, CRLF or CR, or with the file.
class LineReader {
 public:
  static constexpr std::size_t longest_line = std::size_t{64} << 20;

  explicit LineReader(const std::filesystem::path& path) : file_(std::make_unique<File>(path)) {}

  /// The next line without its end; valid until the next call.
  std::optional<std::string_view> next() {
    std::size_t scanned = 0;
    while (true) {
      if (after_cr_ && start_ < text_.size())
        start_ += std::exchange(after_cr_, false) && text_[start_] == '\n' ? 1 : 0;
      const auto is_end = [](char byte) { return byte == '\n' || byte == '\r' || byte == '\0'; };
      const auto end = std::find_if(text_.begin() + static_cast<std::ptrdiff_t>(start_ + scanned), text_.end(), is_end);
      scanned = static_cast<std::size_t>(end - text_.begin()) - start_;
      if (end != text_.end()) return take(scanned, *end);
      if (scanned > longest_line) refuse_at(number_ + 1, "the line is longer than ", longest_line >> 20, " MiB");
      if (!refill()) return scanned > 0 ? std::optional(take(scanned, '\n')) : std::nullopt;
    }
  }

  /// Of the line that was read last, from 1.
  Index number() const { return number_; }

  /// Throws an IoError that names the file and this line of it.
  template <class... Pieces>
  [[noreturn]] void refuse_at(Index line, const Pieces&... pieces) const {
    file_->source.refuse("line ", line, ": ", pieces...);
  }
  template <class... Pieces>
  [[noreturn]] void refuse_file(const Pieces&... pieces) const {
    file_->source.refuse(pieces...);
  }

 private:
  struct File {
    explicit File(const std::filesystem::path& path) : source(path), stream(source) {}
    detail::ByteSource source;
    detail::UnpackingStream stream;
  };

  std::string_view take(std::size_t length, char end) {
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

  bool refill() {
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

  std::unique_ptr<File> file_;
  std::optional<detail::Utf16Decoder> utf16_;
  std::string text_;
  std::size_t start_ = 0;
  Index number_ = 0;
  bool begun_ = false;
  bool after_cr_ = false;
};

/// A data::Stream of a file's lines, without the blank ones and without spaces around them.
class TextLines {
 public:
  explicit TextLines(std::filesystem::path path) : path_(std::move(path)) {}

  struct Reader {
    LineReader lines;

    std::optional<std::string> next() {
      while (const std::optional<std::string_view> line = lines.next()) {
        if (const std::string_view content = detail::trimmed(*line); !content.empty()) return std::string(content);
      }
      return std::nullopt;
    }
  };
  Reader open() const { return {LineReader(path_)}; }

 private:
  std::filesystem::path path_;
};

}  // namespace io
}  // namespace sampan
