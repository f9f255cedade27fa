// The safetensors reader: any file is refused with an IoError, or its tensors are exactly the bytes after its header.
#include <algorithm>
#include <sampan/io/weights/safetensors_reader.hpp>

#include "fuzzing.hpp"

namespace {

using namespace sampan;
using namespace sampan::test::fuzzing;
using namespace std::string_literals;

constexpr std::size_t length_bytes = 8;

std::string file_of(const std::string& header, const std::string& elements) {
  std::string file(length_bytes, '\0');
  const std::uint64_t length = header.size();
  std::memcpy(file.data(), &length, length_bytes);
  return file + header + elements;
}

std::vector<std::string> sound_files() {
  return {file_of("{}", ""), file_of(R"({"w":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]}})", "abcdefgh"),
          file_of(R"({"__metadata__":{"k":"\u00e9"},"n":{"dtype":"I64","shape":[],"data_offsets":[0,8]}} )",
                  "\x05\0\0\0\0\0\0\0"s),
          file_of(R"({"b":{"dtype":"BOOL","shape":[2],"data_offsets":[2,4]},)"
                  R"("a":{"shape":[1],"dtype":"BF16","data_offsets":[0,2]}})",
                  "ab\x01\0"s),
          file_of(R"({"__metadata__":null,"e":{"dtype":"U16","shape":[0,9],"data_offsets":[0,0]}})", "")};
}

void read_tensor(const io::SafetensorsReader& reader, const io::TensorInfo& tensor, std::string_view stored) {
  try {
    const detail::Array array = detail::ReaderAccess::read(reader, tensor, *tensor.dtype, Cpu::memory());
    require(std::string_view(array.data<char>(), array.bytes()) == stored, "a tensor holds the file's bytes");
    for (const DType other : {DType::f16, DType::f64, DType::i8}) {
      if (detail::is_readable_as(tensor, other)) detail::ReaderAccess::read(reader, tensor, other, Cpu::memory());
    }
  } catch (const IoError& error) {
    require_printable(error.what());
  }
}

bool is_accepted(std::string_view file) {
  try {
    const io::SafetensorsReader reader(std::as_bytes(std::span(file)));
    std::uint64_t length = 0;
    std::memcpy(&length, file.data(), length_bytes);
    const std::string_view elements = file.substr(length_bytes + length);
    std::uint64_t covered = 0;
    for (const io::TensorInfo& tensor : reader.tensors()) {
      require(reader.find(tensor.name) == &tensor, "a tensor is found by its name");
      covered += tensor.bytes;
      if (tensor.dtype) read_tensor(reader, tensor, elements.substr(tensor.offset, tensor.bytes));
    }
    require(covered == elements.size(), "the tensors cover the file");
    return true;
  } catch (const IoError& error) {
    require_printable(error.what());
    return false;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (const std::string& file : sound_files()) require(is_accepted(file), "a sound file is read");
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  static const std::vector<std::string> sound = sound_files();
  size = mutate(sound, data, size, most, seed);
  // Mostly mends the header's length, or few inputs would reach the parser.
  const std::size_t brace = as_text(data, size).rfind('}');
  if (seed / 1024 % 4 != 0 && brace != std::string_view::npos && brace >= length_bytes) {
    const std::uint64_t length = brace + 1 - length_bytes;
    std::memcpy(data, &length, length_bytes);
  }
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  is_accepted(as_text(data, size));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
