// The CSV reader: any file is read or refused with an IoError, and its quick and its general way to read a row agree.
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>
#include <optional>
#include <sampan/io/tables/csv_file.hpp>
#include <sampan/io/tables/spelling.hpp>

#include "fuzzing.hpp"

namespace {

using namespace sampan;
using namespace sampan::test::fuzzing;
using namespace std::string_literals;

std::vector<std::string> sound_files() {
  return {"a,y\n-2e3,ash\n,\n?,elm\n",
          "0.12345678901234567,\"7\"\n16777216,1\n1,2\n3,4\n",
          "Title;\nb;y\n1,5;1.200\n25 %;true\n",
          "# note\n 1   2\n3.5 4\n",
          "sep=|\n|n|x\n0|\"a\nb\"|1\n1|Average|2\n2|Average|4\n",
          "\xff\xfe"
          "y\0\n\0\x31\0\n\0\"\0\"\0"s};
}

/// The values of each row. With `twice`, the first column is read again at the end, which leaves every row to the
/// general way; that value is left out.
std::optional<std::vector<double>> values_in(const std::string& path, io::CsvOptions options, bool twice) {
  try {
    if (twice) {
      const detail::CsvLayout layout(path, options);
      for (const std::size_t place : layout.columns()) options.features.push_back(layout.label(place));
      if (options.features.empty()) return std::nullopt;
      options.features.push_back(options.features[0]);
    }
    const detail::CsvFile file(path, options, detail::NumberRange::of_float);
    std::vector<double> values;
    for (detail::CsvRows rows = file.rows(); rows.next();) {
      require(rows.values().size() == file.feature_names().size(), "each value has a name");
      values.insert(values.end(), rows.values().begin(), rows.values().end() - (twice ? 1 : 0));
    }
    return values;
  } catch (const IoError& error) {
    require_printable(error.what());
    return std::nullopt;
  }
}

std::string path_with(std::string_view bytes) {
  static const int file = ::memfd_create("table", 0);
  require(::ftruncate(file, 0) == 0 && ::pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the file is written");
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (const std::string& file : sound_files()) {
    require(values_in(path_with(file), {.missing = -1}, false).has_value(), "a sound file is read");
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  static const std::vector<std::string> sound = sound_files();
  // Longer files reach no other code, and each cell is slow without optimisation.
  return mutate(sound, data, size, std::min<std::size_t>(most, 64), seed);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = as_text(data, size);
  const std::string_view name = input.substr(0, 8);
  require(detail::folded(name) == detail::folded(detail::lowercased(name)), "letter case does not count in a name");
  // A file is opened several times, which is slow, so only some inputs are tried as one.
  if (std::accumulate(data, data + size, 0) % 3 != 0) return 0;
  const std::string path = path_with(input);
  // The options follow from the input, so that a saved one fails again.
  io::CsvOptions options{.missing = -1, .one_hot = size % 8 == 1};
  if (size % 4 != 1) options.delimiter = ",; "[size % 3];
  if (size % 16 == 3) options.encoding = "CP1252";
  const bool compares = size % 8 == 0;
  if (compares) options.header = false;
  if (compares) options.keep_summaries = true;
  options.skip_bad_lines = size % 2 == 0;
  const auto values = values_in(path, options, false);
  if (compares && values && !values->empty()) require(values == values_in(path, options, true), "both ways agree");
  return 0;
}
// NOLINTEND(readability-identifier-naming)
