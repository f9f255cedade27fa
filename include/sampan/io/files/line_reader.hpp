// The lines of a text file, however it was saved.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <sampan/io/files/decoded_text.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace sampan {
namespace detail {

/// The length of the space that `rest` starts with, or 0. No-break and ideographic spaces count.
std::size_t space_length(std::string_view rest);

std::string_view trimmed(std::string_view rest);

/// Only ASCII letters change.
std::string lowercased(std::string_view given);

}  // namespace detail

namespace io {

/// Gives a file's lines in UTF-8, also from gzip. A line ends with LF, CRLF or CR, or with the file, and can have
/// 64 MiB. No encoding is guessed: bytes that are not valid in the file's are an IoError.
class LineReader {
 public:
  static constexpr std::size_t longest_line = std::size_t{64} << 20;

  /// The file is UTF-8, unless a byte-order mark or `encoding` says otherwise. That is a name from `iconv -l`.
  explicit LineReader(const std::filesystem::path& path, const std::string& encoding = {});

  /// The next line without its end; valid until the next call.
  std::optional<std::string_view> next();

  /// Of the line that was read last, from 1.
  Index number() const { return number_; }

  /// How many bytes follow that line's end in memory.
  std::size_t buffered() const { return text_.size() - start_; }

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
    File(const std::filesystem::path& path, const std::string& encoding) : source(path), text(source, encoding) {}
    detail::ByteSource source;
    detail::DecodedText text;
  };

  std::string_view take(std::size_t length, char end);
  bool refill();

  std::unique_ptr<File> file_;
  std::string text_;
  std::size_t start_ = 0;
  Index number_ = 0;
  bool after_cr_ = false;
};

/// A data::Stream of a file's lines, without the blank ones and without spaces around them. Tabs stay, since they
/// may stand beside empty cells.
class TextLines {
 public:
  explicit TextLines(std::filesystem::path path, std::string encoding = {});

  struct Reader {
    LineReader lines;

    std::optional<std::string> next();
  };
  Reader open() const { return {LineReader(path_, encoding_)}; }

 private:
  std::filesystem::path path_;
  std::string encoding_;
};

}  // namespace io
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/line_reader.ipp>
#endif
