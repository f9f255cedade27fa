// The index of shards: any text is refused with an IoError, or names only files within its folder.
#include <sampan/io/weights/shard_index.hpp>

#include "fuzzing.hpp"

namespace {

using namespace sampan;
using namespace sampan::test::fuzzing;

std::vector<std::string> sound_indexes() {
  return {R"({"metadata":{"total_size":24,"k":"\u00e9"},"weight_map":{"a":"one","b":"./two.safetensors"}})",
          R"({"weight_map":{"a.b":"part/.x/..y","c":"part\\z"},"more":[null,true,-1,1.5,{"weight_map":0}]})"};
}

bool is_accepted(std::string_view json) {
  try {
    const detail::ByteSource source(std::as_bytes(std::span(json)));
    for (const auto& [tensor, shard] : detail::safetensors::parse_index(json, source).shard_of) {
      const std::string path = (std::filesystem::path("/folder") / shard.c_str()).lexically_normal();
      require(path.starts_with("/folder/"), "a shard is within the folder");
    }
    return true;
  } catch (const IoError& error) {
    require_printable(error.what());
    return false;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (const std::string& json : sound_indexes()) require(is_accepted(json), "a sound index is read");
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  static const std::vector<std::string> sound = sound_indexes();
  return mutate(sound, data, size, most, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  is_accepted(as_text(data, size));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
