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
std::size_t space_length(std::string_view rest);

std::string_view trimmed(std::string_view rest);

/// Only ASCII letters change.
std::string lowercased(std::string_view given);

/// Turns UTF-16 into UTF-8, in pieces of any even size.
class Utf16Decoder {
 public:
  explicit Utf16Decoder(bool big_endian) : high_byte_(big_endian ? 0 : 1) {}

  /// False at a surrogate without its partner.
  bool decode(std::string_view bytes, std::string& out);

 private:
  static void append(unsigned code, std::string& out);

  std::size_t high_byte_;
  unsigned lead_ = 0;
};

}  // namespace detail

namespace io {

/// Reads UTF-8, or UTF-16 with a byte-order mark, also from gzip. A line ends with LF, CRLF or CR, or with the file.
class LineReader {
 public:
  static constexpr std::size_t longest_line = std::size_t{64} << 20;

  explicit LineReader(const std::filesystem::path& path);

  /// The next line without its end; valid until the next call.
  std::optional<std::string_view> next();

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

  std::string_view take(std::size_t length, char end);
  bool refill();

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
  explicit TextLines(std::filesystem::path path);

  struct Reader {
    LineReader lines;

    std::optional<std::string> next();
  };
  Reader open() const { return {LineReader(path_)}; }

 private:
  std::filesystem::path path_;
};

}  // namespace io
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/line_reader.ipp>
#endif
