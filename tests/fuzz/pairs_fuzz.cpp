// The reader of pair files: any file is read or refused with an IoError, and each line is of the kind that was asked
// for.
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <sampan/text/pair_file.hpp>

#include "fuzzing.hpp"

namespace {

using namespace sampan;
using namespace sampan::test::fuzzing;

/// The first byte chooses the PairKind.
std::vector<std::string> sound_files() {
  return {"01 2\t3\t4 5\n",  "1q,title,label\na,b,yes\nc,d,-\n", "1q1\tq2\tlabel\n\"a\nb\"\tc\t1\n",
          "27\t1\ta b\tc\n", "3main-x\t\t\t\t4.5\ta\tb\tc\n",    R"(4{"s1":"a","s2":"b","score":1,"x":[{}]})",
          R"(5["a","b"])"};
}

bool is_read(std::string_view input) {
  static const int file = ::memfd_create("pairs", MFD_CLOEXEC);
  static const std::filesystem::path path = detail::text("/proc/self/fd/", file);
  const std::string_view bytes = input.substr(1);
  require(::ftruncate(file, 0) == 0 && ::pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the file is written");
  const auto choice = static_cast<unsigned char>(input[0]);
  text::PairFileOptions options{.kind = static_cast<text::PairKind>(choice % 6), .skip_bad_lines = choice > 127};
  try {
    if (options.kind == text::PairKind::labeled) options.label_names = text::find_labels(path, options).names;
    text::PairReader reader(path, options);
    while (reader.read([&](const text::PairLine& line) {
      require(line.texts.size() == (reader.has_negatives() ? 3 : 2), "a line has its texts");
      require(options.kind != text::PairKind::triples || reader.has_negatives(), "a triple has a negative");
      require(line.label >= 0 && (options.label_names.empty() || line.label < std::ssize(options.label_names)),
              "a label is a class");
    })) {
    }
    return true;
  } catch (const IoError& error) {
    std::string message = error.what();
    std::erase(message, '\n');
    require_printable(message);
    return false;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (const std::string& file : sound_files()) require(is_read(file), "a sound file is read");
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  static const std::vector<std::string> sound = sound_files();
  return mutate(sound, data, size, most, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = as_text(data, size);
  const detail::ColumnName name(input);
  require(name.stem.size() <= size, "a name does not grow");
  require(std::isfinite(static_cast<float>(detail::written_score(input).value_or(0))), "a score fits a float");
  // A file is opened several times, which is slow, so only some inputs are tried as one.
  if (size > 0 && detail::hash_of_word(input) % 16 == 0) static_cast<void>(is_read(input));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
