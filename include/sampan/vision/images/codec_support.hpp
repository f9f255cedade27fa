// What driving the image libraries has in common: their errors, and their input.
#pragma once

#include <algorithm>
#include <csetjmp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>
#include <span>
#include <string_view>

namespace sampan::detail {

/// Carries an exception from a C library's callback to its caller. Unwinding through C frames is not portable, so the
/// exception is caught, and thrown again after a longjmp.
class CodecTrap {
 public:
  /// Makes every call to the library that can fail. A longjmp runs no destructors, so `calls` may own no object that
  /// has one; nor may a callback, outside shield().
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(jump_) != 0) std::rethrow_exception(failure_);
    calls();
  }

  /// For callbacks: returns only if `work` does not throw.
  template <class Work>
  void shield(const Work& work) {
    try {
      work();
      return;
    } catch (...) {
      failure_ = std::current_exception();
    }
    std::longjmp(jump_, 1);
  }

 private:
  std::jmp_buf jump_{};
  std::exception_ptr failure_;
};

/// Reads a source in pieces, so that memory does not grow with the file.
class CodecInput {
 public:
  static constexpr std::size_t piece_for_header = 4 << 10;
  static constexpr std::size_t piece_for_pixels = 128 << 10;

  explicit CodecInput(const ByteSource& source) : source_(source) {}

  /// Up to `wanted` bytes, valid until the next call; none at the end of the source.
  std::span<const std::uint8_t> next(std::size_t wanted);

  void skip(std::uint64_t count) { offset_ = std::min(offset_ + count, source_.size()); }
  /// Of the first byte that next() has not given.
  std::uint64_t offset() const { return offset_; }

 private:
  const ByteSource& source_;
  std::unique_ptr<std::uint8_t[]> buffer_;
  std::size_t capacity_ = 0;
  std::uint64_t offset_ = 0;
};

/// Grey stays grey, and everything else becomes RGB.
void copy_row_to_encode(const vision::ImageView& view, Index y, std::uint8_t* to);

[[noreturn]] void refuse_cut_image(const ByteSource& source, const char* format);
[[noreturn]] void refuse_damaged_image(const ByteSource& source, const char* format, std::string_view reason);
[[noreturn]] void refuse_kind_of_image(const ByteSource& source, const char* format, std::string_view reason);
[[noreturn]] void refuse_without_library(const ByteSource& source, const char* format, const char* library,
                                         const char* package);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/codec_support.ipp>
#endif
