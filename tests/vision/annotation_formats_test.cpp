#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sampan/vision/coco_results.hpp>
#include <sampan/vision/datasets/splits.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/memory_cap.hpp"
#include "vision/annotation_checks.hpp"

namespace sampan::test::formats {
namespace {

using detail::text;
using vision::AnnotationFormat;
using vision::Annotations;
using vision::FolderSplits;
using Names = std::vector<std::string>;

/// Each image's name and objects in one line, with the boxes to a hundredth of a pixel.
Names described(const Annotations& annotations) {
  Names lines;
  for (const vision::AnnotatedImage& image : annotations.images) {
    std::string line = std::filesystem::path(image.path).stem();
    for (const vision::Object& object : image.objects) {
      line += ' ' + annotations.classes.at(static_cast<std::size_t>(object.label));
      for (const double edge : {object.box.xmin, object.box.ymin, object.box.xmax, object.box.ymax}) {
        line += text(" ", std::round(edge * 100) / 100);
      }
    }
    lines.push_back(line);
  }
  return lines;
}

/// Files by their names. Those with no content that end in .jpg or .png are images of 40 x 20 pixels.
struct Labelled {
  ScratchFolder folder;

  explicit Labelled(const std::map<std::string, std::string>& files = {}) {
    for (const auto& [name, content] : files) write(name, content);
  }
  void write(const std::string& name, const std::string& content = "") const {
    static const std::string jpeg = text_of(vision::encode_jpeg(vision::Image(40, 20)));
    write_below(folder, name, content.empty() && (name.ends_with(".jpg") || name.ends_with(".png")) ? jpeg : content);
  }
  FolderSplits splits() const { return FolderSplits(folder.path()); }
  Annotations read(const std::string& list = "") const { return splits().read(list); }
  Names boxes(const std::string& list = "") const { return described(read(list)); }
};

// Each of these is the box 10, 5, 30, 15.
constexpr const char* yolo_line = "0 0.5 0.5 0.5 0.5\n";
constexpr const char* voc_file =
    "<annotation><object><name>cat</name><bndbox><xmin>10</xmin><ymin>5</ymin><xmax>30</xmax><ymax>15</ymax></bndbox>"
    "</object></annotation>";
constexpr const char* labelme_shape = R"({"label": "cat", "points": [[30, 5], [10, 15]], "shape_type": "rectangle"})";
constexpr const char* cvat_shape = R"(<box label="cat" xtl="10" ytl="5" xbr="30" ybr="15"/>)";

std::string labelme_file(const std::string& shapes, const std::string& image = "a.jpg") {
  return text("{\"shapes\": [\n", shapes, "],\n", R"("imagePath": ")", image, R"(", "imageData": null})", "\n");
}

std::string cvat_file(const std::string& shapes, const std::string& image = R"(name="a.jpg")") {
  return text("<annotations>\n<image ", image, ">\n", shapes, "</image></annotations>\n");
}

std::string coco_file(const Names& images) {
  std::string list;
  for (const std::string& name : images) {
    list += text(list.empty() ? "" : ",", R"({"id": ")", name, R"(", "file_name": ")", name, "\"}");
  }
  return text(R"({"images": [)", list, R"(], "categories": [{"id": 1, "name": "cat"}], "annotations": []})");
}

/// Writes the set into an empty folder as a tool would, with corners in either order where a tool can have that.
void convert(const Annotations& set, AnnotationFormat format, const Labelled& to, std::mt19937& random) {
  const auto append = [](std::string& list, const std::string& item) { list += (list.empty() ? "" : ",") + item; };
  std::string images;
  std::string boxes;
  std::filesystem::create_directory(to.folder / "images");
  for (const vision::AnnotatedImage& image : set.images) {
    const std::string name = std::filesystem::path(image.path).filename();
    const std::string stem = std::filesystem::path(name).stem();
    std::filesystem::create_symlink(std::filesystem::absolute(image.path), to.folder / "images" / name);
    const auto width = static_cast<double>(image.width);
    const auto height = static_cast<double>(image.height);
    std::string own;
    for (const vision::Object& object : image.objects) {
      const std::string& label = set.classes.at(static_cast<std::size_t>(object.label));
      auto [x1, y1, x2, y2] = object.box;
      if (random() % 2 == 0) std::swap(x1, x2);
      if (random() % 2 == 0) std::swap(y1, y2);
      const bool is_polygon = random() % 3 == 0;
      if (format == AnnotationFormat::voc) {
        own += text("<object><name>", label, "</name><bndbox><xmin>", x1, "</xmin><ymin>", y1, "</ymin><xmax>", x2,
                    "</xmax><ymax>", y2, "</ymax></bndbox></object>\n");
      } else if (format == AnnotationFormat::coco) {
        append(boxes, text(R"({"image_id": "of )", stem, R"(", "category_id": )", object.label, R"(, "bbox": [)", x1,
                           ",", y1, ",", x2 - x1, ",", y2 - y1, "]}"));
      } else if (format == AnnotationFormat::yolo) {
        own += text(object.label - 1);
        const std::vector corners{x1 / width, y1 / height, x2 / width, y1 / height, x2 / width, y2 / height};
        const std::vector centred{(x1 + x2) / 2 / width, (y1 + y2) / 2 / height, object.box.width() / width,
                                  object.box.height() / height};
        for (const double value : is_polygon ? corners : centred) own += ' ' + std::to_string(value);
        own += '\n';
      } else if (format == AnnotationFormat::labelme) {
        append(own, text(R"({"label": ")", label, R"(", "shape_type": ")", is_polygon ? "polygon" : "rectangle",
                         R"(", "points": [[)", x1, ",", y1, "],", is_polygon ? text("[", x2, ",", y1, "],") : "", "[",
                         x2, ",", y2, "]]}"));
      } else {
        own += is_polygon ? text(R"(<polygon label=")", label, R"(" points=")", x1, ",", y1, ";", x2, ",", y1, ";", x2,
                                 ",", y2, "\"/>\n")
                          : text(R"(<box label=")", label, R"(" xtl=")", x1, R"(" ytl=")", y1, R"(" xbr=")", x2,
                                 R"(" ybr=")", y2, "\"/>\n");
      }
    }
    if (format == AnnotationFormat::voc) to.write("labels/" + stem + ".xml", "<annotation>" + own + "</annotation>");
    if (format == AnnotationFormat::yolo) to.write("labels/" + stem + ".txt", own);
    if (format == AnnotationFormat::labelme)
      to.write("labels/" + stem + ".json", labelme_file(own, R"(D:\\work\\)" + name));
    if (format == AnnotationFormat::coco)
      append(images, text(R"({"id": "of )", stem, R"(", "file_name": "/home/ann/)", name, "\"}"));
    if (format == AnnotationFormat::cvat) images += text(R"(<image name="task/)", name, "\">\n", own, "</image>\n");
  }
  std::string lines;
  std::string categories;
  for (std::size_t label = 1; label < set.classes.size(); ++label) {
    lines += set.classes[label] + '\n';
    append(categories, text(R"({"id": )", label, R"(, "name": ")", set.classes[label], "\"}"));
  }
  if (format == AnnotationFormat::yolo) to.write("classes.txt", lines);
  if (format == AnnotationFormat::cvat) to.write("annotations.xml", "<annotations>" + images + "</annotations>");
  if (format == AnnotationFormat::coco) {
    to.write("result.json", text(R"({"images": [)", images, R"(], "annotations": [)", boxes, R"(], "categories": [)",
                                 categories, "]}"));
  }
}

void check_every_format(const Annotations& set, std::mt19937& random) {
  using enum AnnotationFormat;
  for (const AnnotationFormat format : {voc, coco, yolo, labelme, cvat}) {
    INFO(static_cast<int>(format));
    const Labelled converted;
    convert(set, format, converted, random);
    const FolderSplits splits = converted.splits();
    CHECK(splits.format() == format);
    CHECK(described(splits.read(splits.training().value())) == described(set));
  }
}

}  // namespace

TEST_CASE("formats: random boxes are the same in each") {
  std::mt19937 random(18);
  const Labelled source;
  Annotations set;
  set.classes = {"background", "zebra", "sea lion", "café"};
  const auto quarters = [&](unsigned most) { return static_cast<double>(random() % (4 * most)) / 4; };
  for (int number = 10; number < 40; ++number) {
    source.write(text(number, ".jpg"));
    set.images.push_back({source.folder / text(number, ".jpg"), number, 40, 20, {}});
    for (auto left = random() % 5; left > 0; --left) {
      const double x = quarters(20);
      const double y = quarters(10);
      set.images.back().objects.push_back(
          {{x, y, x + 2 + quarters(18), y + 2 + quarters(8)}, 1 + static_cast<Index>(random() % 3)});
    }
  }
  check_every_format(set, random);
}

TEST_CASE("formats: BCCD's boxes are the same in each") {
  const std::filesystem::path folder = outside_data("bccd");
  if (!std::filesystem::exists(folder)) SKIP_TEST("the BCCD data set is absent");
  std::mt19937 random(18);
  check_every_format(vision::read_voc(folder), random);
}

TEST_CASE("formats: each is the same however it was saved") {
  for (const auto& [name, content] : {std::pair<std::string, std::string>{"a.txt", yolo_line},
                                      {"a.json", labelme_file(labelme_shape)},
                                      {"all.xml", cvat_file(cvat_shape)}}) {
    for (const std::string& form : saved_text_forms(content)) {
      CHECK(Labelled({{"a.jpg", ""}, {"classes.txt", "cat"}, {name, form}}).boxes() == Names{"a cat 10 5 30 15"});
    }
  }
}

#if defined(SAMPAN_WITH_YAML)

TEST_CASE("YOLO: data.yaml names the classes and the splits, wherever it was written") {
  const Labelled set({{"images/train/a.jpg", ""},
                      {"labels/train/a.txt", yolo_line},
                      {"images/train/b.jpg", ""},
                      {"images/val/b.jpg", ""},
                      {"labels/val/b.txt", "1 0.5 0.5 1 1"},
                      {"runs/args.yaml", "name: train\nval: true"},
                      {"lists/first.txt", "data/images/train/a.jpg\nC:\\set\\images\\train\\b.jpg\n"}});
  for (const char* yaml :
       {"train: images/train\nval: images/val\ntest:\nnames:\n  1: dog\n  0: cat\n",
        "path: ../datasets/pets\ntrain: [images/train/]\nval: images/val\nnc: 2\nnames: ['cat', dog]",
        "train: /content/pets/images/train\nval: D:\\pets\\images\\val\nnames:\n- cat\n- dog",
        "train: Images/Train\nval: IMAGES/val\nnames: [cat, dog]",
        "path: .\nTrain: lists/first.txt\nValidation: ./images/val\nnames: {'0': cat, '1': dog}"}) {
    INFO(yaml);
    set.write("pets.yaml", yaml);
    CHECK(set.boxes(set.splits().training().value()) == Names{"a cat 10 5 30 15", "b"});
    CHECK(set.boxes(set.splits().validation("train").value()) == Names{"b dog 0 0 40 20"});
  }
  CHECK(set.splits().read("val", {"dog", "cat"}).images.at(0).objects.at(0).label == 1);
  set.write("pets.yaml", "train: images/train\nval: images/train\nkpt_shape: [1, 2]\nnames: [cat]");
  set.write("labels/train/a.txt", "0 0.5 0.5 0.5 0.5 0.1 0.1");
  CHECK_FALSE(set.splits().validation("train"));
  CHECK(set.boxes("train").at(0) == "a cat 10 5 30 15");
  for (const auto& [yaml, message] : std::map<std::string, std::string>{
           {"names: [cat", "not valid YAML"},
           {"names: cat", "line 1: 'names' must be a list"},
           {"nc: 2\nnames: [cat]", "'nc' is 2, but 'names' has 1"},
           {"names: {0: cat, 0: dog}", "the class 0 is named twice"},
           {"train: absent\nnames: [cat]", "found no folder or list 'absent'"},
           {"names: " + std::string(100'000, '['), "not valid YAML"},
           {"names: [cat]\n#" + std::string(1 << 20, ' '), "larger than 1 MiB"},
           {"train: images/train\nnames: {3: cat}", "a.txt: line 1: the class 0 is not in"}}) {
    set.write("pets.yaml", yaml);
    CHECK_THROWS_WITH(set.read("train"), ContainsSubstring(message) && ContainsSubstring("pets.yaml"));
  }
}

TEST_CASE("YOLO: Roboflow's paths lead one folder up, and to splits that it left out") {
  const Labelled set(
      {{"train/images/a.jpg", ""},
       {"train/labels/a.txt", yolo_line},
       {"valid/images/b.jpg", ""},
       {"valid/labels/b.txt", yolo_line},
       {"images/other.jpg", ""},
       {"README.roboflow.txt", "Exported"},
       {"data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['cat']"}});
  CHECK(set.boxes("train") == Names{"a cat 10 5 30 15"});
  CHECK(set.boxes(set.splits().test().value()) == Names{"b cat 10 5 30 15"});
  std::filesystem::remove(set.folder / "valid/labels/b.txt");
  CHECK_THROWS_WITH(set.read("val"), ContainsSubstring("none of its 1 images"));
}

#else

TEST_CASE("YOLO: without yaml-cpp, data.yaml is refused with the package's name") {
  const Labelled set({{"a.jpg", ""}, {"a.txt", yolo_line}, {"data.yaml", "names: [cat]"}});
  CHECK_THROWS_WITH(set.read(), ContainsSubstring("libyaml-cpp-dev"));
}

#endif

TEST_CASE("YOLO: Darknet's and CVAT's obj.data, and labelImg's class lists") {
  const Labelled darknet({{"obj.data", "classes = 2\ntrain = data/first.txt\nnames = data/obj.names\nbackup = backup/"},
                          {"obj.names", "cat\ndog"},
                          {"coco.names", "person"},
                          {"first.txt", "data/obj_train_data/a.jpg\ndata/obj_train_data/b.jpg"},
                          {"obj_train_data/a.jpg", ""},
                          {"obj_train_data/a.txt", yolo_line},
                          {"obj_train_data/b.jpg", ""},
                          {"obj_train_data/b.txt", ""}});
  CHECK(darknet.boxes(darknet.splits().training().value()) == Names{"a cat 10 5 30 15", "b"});

  const Labelled set({{"train/a.jpg", ""},
                      {"train/a.txt", yolo_line},
                      {"train/later.jpg", ""},
                      {"val/a.jpg", ""},
                      {"val/a.txt", yolo_line}});
  CHECK(set.read("train").classes == Names{"background", "0"});
  set.write("train/classes.txt", "cat\ndog");
  set.write("val/classes.txt", "dog\ncat");
  CHECK(set.boxes("train") == Names{"a cat 10 5 30 15"});
  CHECK(set.boxes("val") == Names{"a dog 10 5 30 15"});
  CHECK_THAT(all_notes(set.read("train")), ContainsSubstring("not yet labelled") && ContainsSubstring("later.jpg"));
}

TEST_CASE("YOLO: a line is a box, a polygon or a pose, or is refused") {
  const Labelled set({{"a.jpg", ""}, {"b.jpg", ""}, {"b.txt", yolo_line}, {"classes.txt", "cat"}});
  for (const char* line :
       {"0.0e+00\t5e-1 .5 0.5 0.5", "0,0.5,0.5,0.5,0.5\n,,,,", "0, 0.5, 0.5, 0.5, 0.5", "0 0,5 0,5 0,5 0,5",
        "0 0.5 0.5 0.5 0.5 17", "0 0.25 0.5 0.5 0.25 0.75 0.5 0.5 0.75", "0 0.5 0.5 0.5 0.5 0.1 0.1 2 0 0 0"}) {
    set.write("a.txt", line);
    CHECK(set.boxes().at(0) == "a cat 10 5 30 15");
  }
  for (const auto& [line, message] :
       std::map<std::string, std::string>{{"0 0.5 0.5 0.5", "line 2: it has 4 values"},
                                          {"0 20 10 20 10", "are fractions from 0 to 1"},
                                          {"0 0.5 0.5 0.5 0.5 0.93", "as a prediction"},
                                          {"-1 0.5 0.5 0.5 0.5", "the class is '-1'"},
                                          {"0 nan 0.5 0.5 0.5", "'nan' is no number"},
                                          {"cat 1 2 3 4", "a class's name before each box, which is not read"}}) {
    set.write("a.txt", "\n" + line);
    CHECK_THROWS_WITH(set.read(), ContainsSubstring("a.txt: ") && ContainsSubstring(message));
    CHECK(FolderSplits(set.folder.path(), {.skip_bad_files = true}).read("").skipped_images == 1);
  }
}

TEST_CASE("YOLO: keypoints are not taken for a polygon's corners, nor turned boxes for keypoints") {
  std::mt19937 random(18);
  const auto between = [&](double low, double high) {
    return low + (high - low) * static_cast<double>(random() % 1000) / 1000;
  };
  const Labelled set({{"a.jpg", ""}, {"classes.txt", "cat"}});
  for (const int keypoints : {1, 2, 4, 17}) {
    std::string lines;
    for (int line = 0; line < 20; ++line) {
      const double x = between(0.2, 0.8);
      const double y = between(0.2, 0.8);
      lines += text("\n0 ", x, " ", y, " 0.3 0.4");
      for (int point = 0; point < keypoints; ++point)
        lines += point == 3 ? " 0 0" : text(" ", x + between(-0.15, 0.15), " ", y + between(-0.2, 0.2));
    }
    set.write("a.txt", lines);
    CHECK_THROWS_WITH(set.read(), ContainsSubstring(text("'kpt_shape: [", keypoints, ", 2]'")));
  }
  for (const auto& [line, box] :
       std::map<std::string, std::string>{{"0 0.5 0.5 0.5 0.5 0.3 0.4 1 0.6 0.6 1", "10 5 30 15"},
                                          {"0 0.5 0.4 0.6 0.5 0.5 0.6 0.4 0.5", "16 8 24 12"},
                                          {"0 0.1 0.1 0.9 0.1 0.5 0.5 0.9 0.9 0.1 0.9", "4 2 36 18"}}) {
    set.write("a.txt", line);
    CHECK(set.boxes() == Names{"a cat " + box});
  }
#if defined(SAMPAN_WITH_YAML)
  set.write("a.txt", "0 0.5 0.5 0.5 0.5 0.3 0.4");
  set.write("data.yaml", "kpt_shape: [1, 2]");
  CHECK(set.boxes() == Names{"a cat 10 5 30 15"});
  set.write("data.yaml", "task: segment");
  CHECK(set.boxes() == Names{"a cat 12 8 20 10"});
#endif
}

TEST_CASE("YOLO: corners in place of centres, and a title above the classes, are refused") {
  const Labelled set({{"a.jpg", ""}, {"a.txt", yolo_line}, {"classes.txt", "Class names\ncat"}});
  CHECK_THROWS_WITH(set.read(), ContainsSubstring("classes.txt: 'Class names' looks like a title"));
  set.write("classes.txt", "name\nphoto");
  std::string large;
  std::string corners;
  for (int line = 0; line < 5; ++line) {
    large += "1 0.5 0.5 0.9 0.9\n";
    corners += "1 0.25 0.25 0.75 0.75\n";
  }
  set.write("a.txt", large);
  CHECK(set.read().classes == Names{"background", "name", "photo"});
  set.write("a.txt", corners);
  CHECK_THROWS_WITH(set.read(), ContainsSubstring("look like two corners"));
}

TEST_CASE("LabelMe: circles, grouped polygons and points") {
  const Labelled set({{"a.jpg", ""}, {"labels.txt", "__ignore__\n_background_\ncat"}, {"settings.json", "{}"}});
  set.write("a.json", labelme_file(R"({"label": "cat", "shape_type": "circle", "points": [[10, 10], [13, 14]]},
      {"label": "cat", "group_id": 1, "points": [[1, 2], [3, 4], [2, 5]]}, {"label": "eye", "shape_type": "point", "points": [[1, 1]]},
      {"label": "cat", "group_id": 1, "shape_type": "polygon", "points": [[20, 9], [22, 4], [21, 5]]})"));
  CHECK(set.boxes() == Names{"a cat 5 5 15 15 cat 1 2 22 9"});
  CHECK(set.read().classes.size() == 2);
  CHECK_THAT(all_notes(set.read()), ContainsSubstring("which were left out: 1"));
  for (const auto& [shape, message] : std::map<std::string, std::string>{
           {R"({"label": "cat", "points": [[1, 2], [3]]})", "shapes[0]: points[1] is not two numbers"},
           {R"({"points": [[1, 2], [3, 4]]})", "it has no 'label'"},
           {"{", "not valid JSON"},
           {R"({"label": "cat", "shape_type": "star", "points": [[1, 2], [3, 4]]})", "'star' is not known"},
           {R"({"label": "cat", "shape_type": "point"})", "only points, lines or tags"}}) {
    set.write("a.json", labelme_file(shape));
    CHECK_THROWS_WITH(set.read(), ContainsSubstring("a.json: ") && ContainsSubstring(message));
  }
}

TEST_CASE("CVAT: turned boxes, ellipses, masks and a project's subsets") {
  const Labelled set(
      {{"images/Train/a.jpg", ""}, {"images/Validation/a.jpg", ""}, {"images/Validation/frame_1.png", ""}});
  set.write("annotations.xml", R"(<annotations><meta><project><labels><label><name>dog</name></label>
      <label><name>night</name><type>tag</type></label><label><name>cat</name></label></labels></project></meta>
    <image name="a.jpg" subset="Train" width="40" height="20"><tag label="night"/>
      <box label="cat" xtl="12" ytl="8" xbr="28" ybr="12" rotation="90.00"/><ellipse label="dog" cx="9" cy="9" rx="4" ry="2"/>
      <mask label="cat" left="1" top="2" width="3" height="4" rle="0, 12"/></image>
    <image name="a.jpg" subset="Validation"/><image name="frame_1" subset="Validation"/></annotations>)");
  CHECK(set.boxes(set.splits().training().value()) == Names{"a cat 18 2 22 18 dog 5 7 13 11 cat 1 2 4 6"});
  const Annotations held_out = set.read(set.splits().list_for("val"));
  CHECK(held_out.classes == Names{"background", "dog", "cat"});
  CHECK(held_out.images.at(0).path == set.folder / "images/Validation/a.jpg");
  CHECK(held_out.images.size() == 2);
  set.write("annotations.xml", cvat_file(R"(<box label="cat" xtl="1"/>)"));
  CHECK_THROWS_WITH(set.read(), ContainsSubstring("annotations.xml: line 3: <box> has no 'ytl'"));
}

TEST_CASE("COCO: ids can be texts, which results keep") {
  const Labelled set(
      {{"a.jpg", ""},
       {"set.json", R"({"annotations": [{"image_id": "a\"1", "category_id": "d", "bbox": [30, 5, -20, 10]}],
      "images": [{"id": "a\"1", "file_name": "a.jpg"}], "categories": [{"id": "z", "name": "zebra"}, {"id": "d", "name": "dog"}]})"}});
  const Annotations read = set.read("set.json");
  CHECK(described(read) == Names{"a dog 10 5 30 15"});
  CHECK(read.classes == Names{"background", "zebra", "dog"});
  const std::vector<std::vector<vision::Detection>> found{{{{1, 2, 3, 4}, 2, 0.5}}};
  vision::write_coco_results(set.folder / "found.json", read, found);
  CHECK_THAT(read_file(set.folder / "found.json"), ContainsSubstring(R"("image_id": "a\"1", "category_id": "d")"));
  CHECK(vision::read_coco_results(set.folder / "found.json", read) == found);
}

TEST_CASE("COCO: a path from another machine leads to its own image, and to no namesake") {
  const Labelled set(
      {{"photos/mon/a.jpg", ""}, {"photos/tue/a.jpg", ""}, {"photos/train/b.jpg", ""}, {"photos/c d.jpg", ""}});
  const auto read = [&](const Names& images) {
    set.write("annotations/set.json", coco_file(images));
    return set.read("annotations/set.json");
  };
  CHECK(read({R"(C:\\data\\Tue\\A.JPG)", "../../x/mon/a.jpg"}).images.at(0).path == set.folder / "photos/tue/a.jpg");
  CHECK(read({"/data/local-files/?d=c%20d.jpg"}).images.at(0).path == set.folder / "photos/c d.jpg");
  CHECK_THROWS_WITH(read({"/data/a.jpg"}), ContainsSubstring("mon/a.jpg or "));
  CHECK_THROWS_WITH(read({"/x/b.jpg", "/y/b.jpg"}), ContainsSubstring("but so can another"));
  CHECK_THROWS_WITH(read({"/x/mon/a.jpg", "/x/val/b.jpg"}), ContainsSubstring("val/b.jpg: cannot open"));
}

TEST_CASE("formats: a folder can have several sets of annotations") {
  const Labelled set({{"images/a.jpg", ""},
                      {"images/b.jpg", ""},
                      {"ann/a.xml", voc_file},
                      {"labels/a.txt", yolo_line},
                      {"labels/b.txt", yolo_line},
                      {"project.xml", "<project/>"}});
  CHECK(set.splits().format() == AnnotationFormat::yolo);
  CHECK_THAT(all_notes(set.read()), ContainsSubstring("Pascal VOC for 1 images, YOLO for 2 images"));
  const FolderSplits voc(set.folder.path(), {.format = AnnotationFormat::voc});
  CHECK(described(voc.read("")) == Names{"a cat 10 5 30 15"});
  for (const std::string second : {"bob", "Annotations"}) {
    set.write(second + "/a.xml", "<annotation/>");
    CHECK_THROWS_WITH(voc.read(""), ContainsSubstring("two sets of annotations") && !ContainsSubstring("missing"));
    CHECK(described(voc.read(second)) == Names{"a"});
    CHECK(described(voc.read("ann")) == Names{"a cat 10 5 30 15"});
  }

  const Labelled coco;
  coco.write("a.jpg");
  for (const char* name : {"instances_train.json", "captions_train.json", "pets_valid.json"})
    coco.write(name, coco_file({"a.jpg"}));
  CHECK(coco.splits().training().value() == "instances_train.json");
  CHECK(coco.splits().test().value() == "pets_valid.json");
}

TEST_CASE("formats: one that is not read is named, and no file that is there is called missing") {
  for (const auto& [name, content, message] : std::vector<std::array<std::string, 3>>{
           {"all.json", R"([{"image": "a.jpg", "annotations": [{"coordinates": {}}]}])",
            "Create ML's JSON, which is not read"},
           {"all.json", R"([{"annotations": [{"result": []}]}])", "Label Studio's"},
           {"via.json", R"({"a.jpg1": {"filename": "a.jpg", "regions": []}})", "VGG Image Annotator"},
           {"all.xml", R"(<annotations><track id="0"/></annotations>)", "CVAT's XML for video"},
           {"a.txt", "Car 0 0 0 1 2 3 4 0 0 0 0 0 0 0", "KITTI's"},
           {"all.csv", "filename,xmin", "CSV"},
           {"a.json", R"({"things": []})", "in a format that is not read"}}) {
    CHECK_THROWS_WITH(Labelled({{"a.jpg", ""}, {name, content}}).read(),
                      ContainsSubstring(name + ": ") && ContainsSubstring(message));
  }
  for (const std::string image : {"a.gif", "a.dcm"}) {
    CHECK_THROWS_WITH(Labelled({{image, "GIF89a and more"}, {"a.xml", voc_file}}).read(),
                      ContainsSubstring(image) && !ContainsSubstring("missing"));
  }
}

TEST_CASE("formats: a file past its limit is refused within little memory") {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  SKIP_TEST("a sanitizer needs all of the address space");
#elif defined(__has_feature)
  if (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
    SKIP_TEST("a sanitizer needs all of the address space");
#endif
  for (const auto& [name, content, message] : std::vector<std::array<std::string, 3>>{
           {"a.txt", yolo_line + std::string(100'000, '\n'), "more than 100000 lines"},
           {"a.txt", yolo_line + std::string(2 << 20, '1'), "longer than 1 MiB"},
           {"a.json", R"({"shapes": )" + std::string(2'000'000, '['), "more than 2000000 values"},
           {"all.xml", cvat_file(""), "larger than 256 MiB"}}) {
    INFO(message);
    const Labelled set({{"a.jpg", ""}, {name, content}});
    if (name == "all.xml") std::filesystem::resize_file(set.folder / name, std::size_t{1} << 30);
    CHECK(is_refused_within(64, message, [&] { return set.read(); }));
  }
}

}  // namespace sampan::test::formats
