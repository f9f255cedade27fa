// The IDX reader: any file is read or refused with an IoError, and packing it with gzip changes nothing.
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <optional>
#include <sampan/io/tables/idx.hpp>

#include "fuzzing.hpp"

namespace {

using namespace sampan;
using namespace sampan::test::fuzzing;
using namespace std::string_literals;

constexpr std::string_view gzip_magic = "\x1f\x8b";

std::string packed(std::string_view bytes) {
  z_stream zlib{};
  constexpr int smallest_window_in_gzip = 16 + 9;
  require(deflateInit2(&zlib, 1, Z_DEFLATED, smallest_window_in_gzip, 1, Z_DEFAULT_STRATEGY) == Z_OK, "zlib starts");
  std::string input(bytes);
  std::string output(2 * input.size() + 64, '\0');
  zlib.next_in = reinterpret_cast<Bytef*>(input.data());
  zlib.avail_in = static_cast<uInt>(input.size());
  zlib.next_out = reinterpret_cast<Bytef*>(output.data());
  zlib.avail_out = static_cast<uInt>(output.size());
  require(deflate(&zlib, Z_FINISH) == Z_STREAM_END, "zlib finishes");
  output.resize(zlib.total_out);
  deflateEnd(&zlib);
  return output;
}

std::vector<std::string> sound_files() {
  const std::string pixels = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03"s + "abcdef";
  return {pixels,
          packed(pixels),
          packed(pixels.substr(0, 7)) + packed(pixels.substr(7)),
          "\0\0\x09\x01\0\0\0\x02\x01\x7f"s,
          "\0\0\x0b\x01\0\0\0\x02\0\x01\0\x02"s,
          "\0\0\x0c\x03\0\0\0\x05\0\0\0\0\0\0\0\x02"s,
          "\0\0\x0d\x01\0\0\0\x01\x3f\x80\0\0"s,
          "\0\0\x0e\0\x40\0\0\0\0\0\0\0"s};
}

/// The rank to ask for: the one that a plain file claims, and for a packed one that of the sound ones.
int rank_for(std::string_view bytes) {
  if (bytes.size() < 4 || bytes.starts_with(gzip_magic)) return 2;
  return std::min<int>(static_cast<unsigned char>(bytes[3]), max_rank);
}

/// The shape and the elements, or nothing if the file is refused. The reader needs a path, so the file is one in
/// memory.
std::optional<std::string> content_of(std::string_view bytes, DType dtype, int rank) {
  static const int file = ::memfd_create("idx", MFD_CLOEXEC);
  static const std::filesystem::path path = detail::text("/proc/self/fd/", file);
  require(::ftruncate(file, 0) == 0 && ::pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the file is written");
  Dims pattern;
  while (pattern.rank() < rank) pattern.push_back(dyn);
  try {
    const detail::Array array = detail::IdxFile(path).read(dtype, pattern, {.max_bytes = 1 << 20});
    return array.dims().to_string() + std::string(array.data<char>(), array.bytes());
  } catch (const IoError& error) {
    require_printable(error.what());
    return std::nullopt;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (const std::string& file : sound_files()) {
    require(content_of(file, DType::f64, rank_for(file)).has_value(), "a sound file is read");
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  static const std::vector<std::string> sound = sound_files();
  return mutate(sound, data, size, most, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = as_text(data, size);
  // The type that is asked for follows from the input, so that a saved one fails again.
  const auto dtype = static_cast<DType>(size == 0 ? 0 : data[size - 1] % 10);
  const int rank = rank_for(input);
  const std::optional<std::string> content = content_of(input, dtype, rank);
  // Refusals are slow and many, so only some of them are tried again.
  if (input.starts_with(gzip_magic) || (!content && size % 4 != 0)) return 0;
  require(content == content_of(packed(input), dtype, rank), "gzip changes nothing");
  return 0;
}
// NOLINTEND(readability-identifier-naming)
