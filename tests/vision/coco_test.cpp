#include <array>
#include <filesystem>
#include <fstream>
#include <sampan/vision/coco.hpp>
#include <sampan/vision/coco_evaluator.hpp>
#include <sampan/vision/coco_results.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "vision/annotation_checks.hpp"

namespace {

using namespace sampan;
using namespace sampan::vision;
using test::all_notes;
using CocoNames = std::vector<std::string>;

constexpr std::string_view coco_sample = R"({
"info": {"images": [1], "id": 5},
"annotations": [
{"id": 908400000632, "image_id": 9007199254740993, "category_id": 5000000000, "bbox": [1, 2, 10.5, 8], "area": 60.5,
 "segmentation": [[1, 2, 3, 4, 5, 6]], "attributes": {"area": 1, "bbox": [9]}},
{"id": 0, "image_id": 0, "category_id": 0, "bbox": [-2, 10, 60, 30], "iscrowd": 1, "segmentation": {"counts": [1, 2]}},
{"id": 1, "image_id": "0", "category_id": 7.0, "bbox": ["3", 3, 4, 4], "iscrowd": false, "area": 0},
{"id": 2, "image_id": 0, "category_id": 7, "bbox": [3, 3, 0, 4]}],
"images": [
{"id": 9007199254740993, "file_name": "b.jpg", "width": 40, "height": 20},
{"id": 12, "file_name": "day 1\\été.jpg", "width": 40, "height": 20},
{"id": 0, "file_name": "a.jpg", "width": 40, "height": 20}],
"categories": [{"id": 5000000000, "name": "ant"}, {"id": 0, "name": "zebra"}, {"id": 7, "name": "cat"}]
}
)";

std::string coco_edited(const std::string& old, const std::string& replacement) {
  std::string edited(coco_sample);
  return edited.replace(edited.find(old), old.size(), replacement);
}

struct CocoScratch {
  test::ScratchFolder folder;
  std::string jpeg = test::text_of(encode_jpeg(Image(40, 20, {90, 120, 150})));

  explicit CocoScratch(const std::string& images = "") {
    for (const char* name : {"a.jpg", "b.jpg", "day 1/été.jpg"}) test::write_below(folder, images + name, jpeg);
  }
  Annotations read(std::string_view content = coco_sample, const CocoOptions& options = {}) const {
    return read_coco(folder.write("set.json", content), options);
  }
};

/// In bytes, from /proc/self/status. Zero if it is not there.
std::size_t coco_memory_figure(const std::string& name) {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == name) status >> kibibytes;
  }
  return kibibytes << 10;
}

}  // namespace

TEST_CASE("COCO is read with ids from 0, gaps, 64-bit ids, crowds and images without boxes") {
  const CocoScratch coco;
  const Annotations read = coco.read();
  CHECK(read.classes == CocoNames{"background", "zebra", "cat", "ant"});
  CHECK(read.category_ids == std::vector<std::int64_t>{no_category, 0, 7, 5000000000});
  CHECK(read.images ==
        std::vector<AnnotatedImage>{
            {coco.folder / "a.jpg", 0, 40, 20, {{{0, 10, 40, 20}, 1, false, true}, {{3, 3, 7, 7}, 2}}},
            {coco.folder / "day 1/été.jpg", 12, 40, 20, {}},
            {coco.folder / "b.jpg", 9007199254740993, 40, 20, {{{1, 2, 11.5, 10}, 3, false, false, 60.5}}}});
  CHECK(read.dropped_boxes == 1);
  for (const std::string& form : test::saved_text_forms(coco_edited("été", "\\u00e9t\\u00e9"))) {
    CHECK(coco.read(form).images == read.images);
  }
}

TEST_CASE("COCO's images are found in the usual places") {
  for (const auto& [file, images] : {std::pair{"annotations/instances_val2017.json", "val2017/"},
                                     {"train/_annotations.coco.json", "train/"},
                                     {"annotations/instances_default.json", "images/default/"},
                                     {"annotations/all.json", "images/"},
                                     {"result.json", "images/"}}) {
    const CocoScratch coco(images);
    CHECK(read_coco(test::write_below(coco.folder, file, coco_sample)).images.at(0).path ==
          coco.folder / images / "a.jpg");
  }
  const CocoScratch coco("elsewhere/");
  CHECK(coco.read().images.at(0).path == coco.folder / "elsewhere/a.jpg");
  const std::filesystem::path far = test::write_below(coco.folder, "far/away/set.json", coco_sample);
  CHECK_THROWS_WITH(read_coco(far), ContainsSubstring("such as 'a.jpg'") && ContainsSubstring("image_folder"));
  CHECK(read_coco(far, {.image_folder = coco.folder / "elsewhere"}).images.size() == 3);
  CHECK(read_coco(far, {.check_images = false}).images.at(0).width == 40);
}

TEST_CASE("COCO's categories are matched to given classes by name") {
  const CocoScratch coco;
  const Annotations read = coco.read(coco_sample, {.classes = {"background", "ant", "bee", "cat", "zebra"}});
  CHECK(read.category_ids == std::vector<std::int64_t>{no_category, 5000000000, no_category, 7, 0});
  CHECK(read.images.at(0).objects.at(0).label == 4);
  CHECK_THROWS_WITH(
      coco.read(coco_sample, {.classes = {"ant", "cats", "zebra"}}),
      ContainsSubstring("set.json: category 7: the class 'cat'") && ContainsSubstring("nearest is 'cats'"));
  CHECK(coco.read(coco_edited("\"ant\"", "\"cat\"")).classes.at(3) == "cat (5000000000)");
}

TEST_CASE("Roboflow's heading and a background category are no classes") {
  const CocoScratch coco;
  for (const std::string first : {R"("cat", "supercategory": "none")", R"("_background_")"}) {
    const Annotations read = coco.read(R"({"images": [{"id": 0, "file_name": "a.jpg"}], "annotations": [],
        "categories": [{"id": 0, "name": )" +
                                       first + R"(}, {"id": 1, "name": "cat", "supercategory": "cat"}]})");
    CHECK(read.classes == CocoNames{"background", "cat"});
    CHECK(read.category_ids.at(1) == 1);
  }
}

TEST_CASE("COCO boxes follow an image that is turned upright") {
  const CocoScratch coco;
  coco.folder.write("b.jpg", test::jpeg_turned_by(coco.jpeg, 6));
  const AnnotatedImage image = coco.read().images.at(2);
  CHECK(image.width == 20);
  CHECK(image.objects.at(0).box == Box{10, 1, 18, 11.5});
}

TEST_CASE("a faulty COCO image or annotation stops the reading, or its image is skipped") {
  const CocoScratch coco;
  coco.folder.write("cut.jpg", coco.jpeg.substr(0, coco.jpeg.size() - 12));
  const std::vector<std::array<std::string, 3>> faults{
      {"b.jpg", "absent.jpg", "absent.jpg: cannot open"},
      {"b.jpg", "cut.jpg", "cut.jpg: "},
      {"[1, 2, 10.5, 8]", "[1, 2, 10.5]", "annotations[0]: 'bbox' is [1,2,10.5]; expected four numbers"},
      {"[1, 2, 10.5, 8]", "[1, 2, 3, 4, [5]]", "'bbox' is [1,2,3,4,[]]"},
      {R"("iscrowd": 1)", R"("iscrowd": 2)", "annotations[1]: 'iscrowd' is 2"},
      {"7.0", "7.5", "annotations[2]: 'category_id' is 7.5"},
      {"7.0", "8", "category_id 8, which is not in 'categories'"},
      {R"("file_name": "b.jpg")", R"("filename": "b.jpg")", "images[0]: 'file_name' is missing"},
      {R"("id": 12)", R"("id": 0)", "images[2]: the id 0 already belongs to"},
      {R"("id": 12)", R"("id": 18446744073709551615)", "images[1]: 'id' is 18446744073709551615"},
      {R"("0")", "99", "image_id 99, which is not in 'images'"}};
  for (const auto& [old, replacement, message] : faults) {
    INFO(message);
    CHECK_THROWS_WITH(coco.read(coco_edited(old, replacement)), ContainsSubstring(message));
    const Annotations read = coco.read(coco_edited(old, replacement), {.skip_bad_files = true});
    CHECK(read.skipped_images == 1);
    CHECK_THAT(all_notes(read), ContainsSubstring(message));
  }
}

TEST_CASE("a file that is not COCO is refused") {
  const CocoScratch coco;
  const std::vector<std::array<std::string, 2>> faults{
      {"", "not valid JSON"},
      {std::string(coco_sample.substr(0, 300)), "not valid JSON: parse error at line 6"},
      {std::string(coco_sample) + "{}", "not valid JSON"},
      {"[]", "as a results file is"},
      {R"({"images": []})", "it has no 'categories'"},
      {R"({"images": {}})", "'images' must be a list"},
      {R"({"images": [3]})", "images[0]: expected an object"},
      {R"({"images": [], "images": []})", "'images' is given twice"},
      {coco_edited(R"("id": 7,)", R"("id": 0,)"), "categories[2]: the id 0 already belongs to 'zebra'"},
      {R"({"info": )" + std::string(100000, '['), "nested more than 64 deep"}};
  for (const auto& [content, message] : faults) {
    CHECK_THROWS_WITH(coco.read(content, {.skip_bad_files = true}),
                      ContainsSubstring("set.json: ") && ContainsSubstring(message));
  }
}

TEST_CASE("COCO results have the file's ids and clipped boxes, and are read back") {
  const CocoScratch coco;
  const Annotations set = coco.read(coco_sample, {.classes = {"zebra", "cat", "ant", "bee"}});
  std::vector<std::vector<Detection>> found{
      {{{-5, 2, 50, 6.5}, 1, 0.25}, {{1, 1, 2, 2}, 4, 1}}, {}, {{{1, 2, 4, 8}, 3, 1e-7}}};
  const std::filesystem::path path = coco.folder / "out/results.json";
  write_coco_results(path, set, found);
  const std::string written = test::read_file(path);
  CHECK(written == R"([
{"image_id": 0, "category_id": 0, "bbox": [0, 2, 40, 4.5], "score": 0.25},
{"image_id": 9007199254740993, "category_id": 5000000000, "bbox": [1, 2, 3, 6], "score": 1e-07}
]
)");
  CHECK(read_coco_results(path, set) == decltype(found){{{{0, 2, 40, 6.5}, 1, 0.25}}, {}, found[2]});

  found[2][0].score = NAN;
  CHECK_THROWS_AS(write_coco_results(path, set, found), ValueError);
  CHECK_THROWS_AS(write_coco_results(path, set, {}), ValueError);
  CHECK(test::read_file(path) == written);
  write_coco_results(path, set, decltype(found)(3));
  CHECK(read_coco_results(path, set) == decltype(found)(3));
  CHECK_THROWS_WITH(read_coco_results(coco.folder.write("r.json", R"([{"image_id": 3, "category_id": 0}])"), set),
                    ContainsSubstring("[0]: the annotations have no image with the id 3"));
  CHECK_THROWS_WITH(read_coco_results(coco.folder / "set.json", set), ContainsSubstring("must be a list"));
}

TEST_CASE("a COCO file loads in less memory than its size, even without polygons") {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  SKIP_TEST("a sanitizer keeps freed memory");
#elif defined(__has_feature)
  if (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer)) SKIP_TEST("a sanitizer keeps freed memory");
#endif
  const CocoScratch coco;
  coco.read();  // brings the code into memory
  const std::filesystem::path path = coco.folder / "large.json";
  constexpr int images = 2000;
  constexpr int boxes = 40000;
  {
    std::ofstream file(path);
    file << R"({"categories": [{"id": 1, "name": "cat"}], "annotations": [)";
    for (int id = 0; id < boxes; ++id) {
      file << (id > 0 ? ", " : "") << R"({"id": )" << id << R"(, "image_id": )" << id % images
           << R"(, "category_id": 1, "bbox": [100.25, 100.25, 200.75, 200.75], "area": 30150.5625, "iscrowd": 0})";
    }
    file << R"(], "images": [)";
    for (int id = 0; id < images; ++id) {
      file << (id > 0 ? ", " : "") << R"({"id": )" << id << R"(, "file_name": "x.jpg", "width": 640, "height": 480})";
    }
    file << "]}";
  }
  // This resets the peak.
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) SKIP_TEST("peak memory cannot be measured here");
  const std::size_t before = coco_memory_figure("VmRSS:");
  const Annotations read = read_coco(path, {.check_images = false});
  CHECK(coco_memory_figure("VmHWM:") < before + std::filesystem::file_size(path));
  CHECK(read.images.at(images - 1).objects.size() == boxes / images);
}

TEST_CASE("COCO's figures for its own sample are the known ones") {
  const std::filesystem::path folder = test::outside_data("coco-sample");
  if (!std::filesystem::exists(folder)) SKIP_TEST("the COCO sample is absent");
  const Annotations set = read_coco(folder / "instances_val2014_100.json", {.check_images = false});
  REQUIRE(set.images.size() == 100);
  REQUIRE(set.classes.size() == 81);
  const auto found = read_coco_results(folder / "instances_val2014_fakebbox100_results.json", set);
  CocoEvaluator evaluator(81);
  for (std::size_t place = 0; place < found.size(); ++place) evaluator.update(found[place], set.images[place].objects);
  const CocoScores scores = evaluator.value();
  constexpr std::array known{0.504581, 0.696973, 0.572982, 0.585626, 0.519400, 0.501398,
                             0.386813, 0.593680, 0.595353, 0.639811, 0.566421, 0.564291};
  for (std::size_t at = 0; at < known.size(); ++at) CHECK_THAT(scores.named()[at].second, WithinAbs(known[at], 1e-6));
  CHECK(std::ranges::count(scores.per_class, std::optional<double>()) == 81 - 70);
}
