// A file's bytes as UTF-8. Every reader of text gets it from here.
#pragma once

#include <sampan/core/os/decoder.hpp>
#include <sampan/io/files/unpacking_stream.hpp>
#include <string>

namespace sampan::detail {

/// Also unpacks gzip. A byte-order mark states the encoding, and is passed on as U+FEFF; nothing else is detected.
class DecodedText {
 public:
  /// `source` must outlive it. `encoding` is a name that iconv knows; a reader that has no such option leaves it empty,
  /// which means UTF-8.
  explicit DecodedText(const ByteSource& source, const std::string& encoding = {});

  /// Appends the next block to `out`. False at the end of the file, and where the text before a fault is used up.
  bool read(std::string& out);

  /// Once `read` has returned false: what is wrong and the remedy, or nothing if the file has ended.
  const std::string& fault() const { return fault_; }

 private:
  bool fetch();
  /// Moves whole characters from the front of `bytes_` to `out`.
  void convert(std::string& out);

  UnpackingStream stream_;
  std::string encoding_;
  bool has_option_;
  bool has_mark_ = false;
  bool ended_ = false;
  Decoder converter_;  ///< UTF-8 needs none, and is only checked
  std::string bytes_;
  std::string fault_;
};

inline constexpr const char* zero_byte_fault =
    "it has a zero byte, so this is a workbook or another binary file, or UTF-16 without its mark; "
    "save it as UTF-8 text";

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/decoded_text.ipp>
#endif
