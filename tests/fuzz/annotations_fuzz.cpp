// The parsers of annotations: any file is read, with named classes, or refused with an IoError.
#include <sys/mman.h>
#include <unistd.h>

#include <sampan/core/error.hpp>
#include <sampan/vision/datasets/cvat_xml.hpp>
#include <sampan/vision/datasets/labelme_json.hpp>
#include <sampan/vision/datasets/voc_xml.hpp>
#include <sampan/vision/datasets/yolo_config.hpp>
#include <sampan/vision/datasets/yolo_labels.hpp>

#include "fuzzing.hpp"

namespace {

using namespace sampan;
using namespace sampan::test::fuzzing;

/// The first byte chooses the parser.
std::vector<std::string> sound_files() {
  const std::string cvat =
      R"(2<annotations><meta><job><labels><label><name>a</name></label></labels></job></meta><image name="a">)"
      R"(<box label="a" xtl="1" ytl="2" xbr="3" ybr="4" rotation="9"/><polygon label="a" group_id="1" )"
      R"(points="1,2;3,4"/></image></annotations>)";
  const std::string voc =
      "3<annotation><object><name>a</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax>"
      "</bndbox></object></annotation>";
  return {
    "00 0.5 0.5 0.2 0.2\n1 0 0 1 0 1 1 7\n2 0.5 0.5 1 1 0.1 0.1 2\n",
        R"(1{"shapes":[{"label":"a","group_id":1,"points":[[1,2],[3,4]],"shape_type":"circle"}],"imagePath":"a"})",
        cvat, voc, "4names = obj.names\ntrain = train.txt\n",
#if defined(SAMPAN_WITH_YAML)
        "5path: .\ntrain: [a, b]\nval: &v c\nnc: 2\nnames: {0: a, 1: *v}\n",
#endif
  };
}

void check(const detail::ImageLabels& labels) {
  require(labels.width >= 0 && labels.height >= 0, "a size is not negative");
  for (const detail::NamedBox& object : labels.objects) {
    require(!object.name.empty() && detail::is_utf8(object.name), "a class has a name");
  }
}

/// The parsers need a path, so the file is one in memory.
bool is_read(std::string_view input) {
  static const int file = ::memfd_create("annotations", MFD_CLOEXEC);
  static const std::filesystem::path path = detail::text("/proc/self/fd/", file);
  const int parser = static_cast<unsigned char>(input[0]) % 6;
  input.remove_prefix(1);
  require(::ftruncate(file, 0) == 0 && ::pwrite(file, input.data(), input.size(), 0) == std::ssize(input),
          "the file is written");
  try {
    if (parser == 0) check(detail::read_yolo_labels(path, detail::yolo_files_have_keypoints({path})));
    if (parser == 1) check(detail::read_labelme_json(path));
    if (parser == 2) {
      for (const detail::CvatImage& image : detail::read_cvat_xml(path).images) check(image.labels);
    }
    if (parser == 3) check(detail::read_voc_xml(path));
    if (parser == 4) detail::read_darknet_data(path);
    if (parser == 5) detail::read_yolo_yaml(path);
    return true;
  } catch (const IoError& error) {
    require_printable(error.what());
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
  if (size > 0) is_read(as_text(data, size));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
