#include <array>
#include <filesystem>
#include <sampan/vision/hold_out.hpp>
#include <sampan/vision/voc.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "vision/annotation_checks.hpp"

namespace {

using namespace sampan;
using namespace sampan::vision;
using test::all_notes;
using VocNames = std::vector<std::string>;

std::string voc_object(const std::string& name, const Box& box = {2, 3, 12, 13}) {
  return detail::text("<object>\n<name>", name, "</name>\n<bndbox><xmin>", box.xmin, "</xmin><ymin>", box.ymin,
                      "</ymin><xmax>", box.xmax, "</xmax><ymax>", box.ymax, "</ymax></bndbox>\n</object>\n");
}

std::string voc_size(int width, int height) {
  return detail::text("<size><width>", width, "</width><height>", height, "</height></size>\n");
}

std::string voc_xml(const std::string& content) { return "<annotation>\n" + content + "</annotation>\n"; }

/// A folder of images of 40 x 20 pixels.
struct VocScratch {
  test::ScratchFolder folder;
  std::string jpeg = test::text_of(encode_jpeg(Image(40, 20, {90, 120, 150})));

  std::filesystem::path write(const std::string& name, std::string_view content) const {
    return test::write_below(folder, name, content);
  }
  void add(const std::string& image, const std::string& xml, const std::string& content = voc_object("cat")) const {
    write(image, jpeg);
    write(xml, voc_xml(content));
  }
  Annotations read(const VocOptions& options = {}) const { return read_voc(folder.path(), options); }
  VocNames paths(const std::string& list = "") const {
    VocNames all;
    for (const AnnotatedImage& image : read({.list = list}).images)
      all.push_back(std::filesystem::path(image.path).lexically_relative(folder.path()));
    return all;
  }
};

}  // namespace

TEST_CASE("VOC is read from list files of two columns and a label list") {
  const VocScratch voc;
  voc.add("VOCdevkit/VOC2007/JPEGImages/1.jpg", "VOCdevkit/VOC2007/Annotations/1.xml", voc_object("dog"));
  voc.add("VOCdevkit/VOC2007/JPEGImages/2.jpg", "VOCdevkit/VOC2007/Annotations/2.xml");
  voc.write("label_list", "background\ndog\ncat\n");
  voc.write("README.txt", "Two pictures.\n");
  const auto list = voc.write("trainval.txt",
                              "./VOCdevkit/VOC2007/JPEGImages/2.jpg ./VOCdevkit/VOC2007/Annotations/2.xml\n"
                              "./VOCdevkit/VOC2007/JPEGImages/1.jpg ./VOCdevkit/VOC2007/Annotations/1.xml\n");
  const std::vector<AnnotatedImage> expected{
      {voc.folder / "VOCdevkit/VOC2007/JPEGImages/2.jpg", 0, 40, 20, {{{2, 3, 12, 13}, 2}}},
      {voc.folder / "VOCdevkit/VOC2007/JPEGImages/1.jpg", 1, 40, 20, {{{2, 3, 12, 13}, 1}}}};
  for (const std::string& name : VocNames{"trainval", "trainval.txt", list, std::filesystem::relative(list)}) {
    const Annotations read = voc.read({.list = name});
    CHECK(read.images == expected);
    CHECK(read.classes == VocNames{"background", "dog", "cat"});
    CHECK(read.category_ids == std::vector<std::int64_t>{0, 1, 2});
    CHECK(all_notes(read).empty());
  }
  CHECK(voc_splits(voc.folder.path()) == VocNames{"trainval"});
  CHECK_THROWS_WITH(voc.paths("test"), ContainsSubstring("called 'test'; its splits are 'trainval'"));
}

TEST_CASE("VOC's lists, label lists and XML are the same however they were saved") {
  const VocScratch voc;
  voc.write("a.jpg", voc.jpeg);
  const std::array<std::pair<std::string, std::string>, 3> files{
      {{"a.xml", "<?xml version=\"1.0\" encoding=\"utf-16\"?>\n" + voc_xml(voc_object("cat"))},
       {"all.txt", "a.jpg a.xml\n"},
       {"label_list", "background\nold dog\ncat\n"}}};
  for (const auto& [name, content] : files) voc.write(name, content);
  for (const auto& [name, content] : files) {
    for (const std::string& form : test::saved_text_forms(content)) {
      voc.write(name, form);
      const Annotations read = voc.read({.list = "all"});
      CHECK(read.classes == VocNames{"background", "old dog", "cat"});
      CHECK(read.images == std::vector<AnnotatedImage>{{voc.folder / "a.jpg", 0, 40, 20, {{{2, 3, 12, 13}, 2}}}});
    }
  }
}

TEST_CASE("a VOC list can have spaces, other letters and backslashes in its paths, and a header") {
  const VocScratch voc;
  voc.add("my photos/été 1.JPG", "my labels/été 1.xml");
  for (const char* line :
       {"my photos/été 1.JPG my labels/été 1.xml", ".\\my photos\\été 1.JPG\t.\\my labels\\été 1.xml",
        "image_path,annotation\n\"my photos/été 1.JPG\", \"my labels/été 1.xml\"",
        "my labels/été 1.xml ; my photos/été 1.JPG", "my photos/été 1.JPG", "my labels/été 1.xml", "# by hand\nété 1",
        "été 1 -1", "été 1.JPG"}) {
    INFO(line);
    voc.write("some.txt", line);
    CHECK(voc.paths("some") == VocNames{"my photos/été 1.JPG"});
  }
}

TEST_CASE("VOC is read from ImageSets, with classes that every split shares") {
  const VocScratch voc;
  for (const std::string year : {"VOCdevkit/VOC2007/", "VOCdevkit/VOC2012/"}) {
    voc.add(year + "JPEGImages/a.jpg", year + "Annotations/a.xml", voc_object("zebra"));
    voc.write(year + "SegmentationClass/a.png", "a mask");
    voc.write(year + "ImageSets/Main/train.txt", "a\n");
    voc.write(year + "ImageSets/Segmentation/val.txt", "a\n");
  }
  voc.add("VOCdevkit/VOC2007/JPEGImages/b.1.png", "VOCdevkit/VOC2007/Annotations/b.1.xml", voc_object("ant"));
  voc.write("VOCdevkit/VOC2007/ImageSets/Main/test.txt", "b.1\n");
  voc.write("VOCdevkit/VOC2007/ImageSets/Main/ant_test.txt", "a -1\nb.1  1\n");
  CHECK(voc_splits(voc.folder.path()) == VocNames{"test", "train"});
  CHECK(voc.paths("train") == VocNames{"VOCdevkit/VOC2007/JPEGImages/a.jpg", "VOCdevkit/VOC2012/JPEGImages/a.jpg"});
  CHECK(voc.paths("ant_test").size() == 2);
  CHECK(voc.paths().size() == 3);
  const Annotations train = voc.read({.list = "train"});
  CHECK(train.classes == VocNames{"background", "ant", "zebra"});
  CHECK(voc.read({.list = "test"}).classes == train.classes);
  CHECK_THAT(all_notes(train), ContainsSubstring("derived from the XML files: 'ant', 'zebra'"));
  CHECK(read_voc(voc.folder / "VOCdevkit/VOC2007/", {.list = "train"}).images.size() == 1);
}

TEST_CASE("a stem in ImageSets can start with folders, as CVAT writes it") {
  const VocScratch voc;
  for (const std::string day : {"mon", "tue"}) voc.add("JPEGImages/" + day + "/a.PNG", "Annotations/" + day + "/a.xml");
  voc.write("ImageSets/Main/default.txt", "tue/a\nmon\\a\n");
  CHECK(voc.paths("default") == VocNames{"JPEGImages/tue/a.PNG", "JPEGImages/mon/a.PNG"});
  voc.write("ImageSets/Main/default.txt", "a\n");
  CHECK_THROWS_WITH(voc.paths("default"), ContainsSubstring("line 1: 'a' can mean"));
}

TEST_CASE("VOC is read from just images and XML") {
  const VocScratch voc;
  SECTION("side by side, among other files") {
    voc.add("a.jpg", "a.xml", "<filename>b.jpg</filename>");
    voc.add("b.jpg", "b.jpg.xml");
    voc.add("photo.jpg", "renamed.xml", "<filename>C:\\old\\photo.jpg</filename>");
    voc.write("later.jpg", voc.jpeg);
    voc.write("._a.xml", "resource fork");
    voc.write("project.xml", "<project/>");
    CHECK(voc.paths() == VocNames{"a.jpg", "b.jpg", "photo.jpg"});
    CHECK_THAT(all_notes(voc.read()), ContainsSubstring("no usable XML file: 1") && ContainsSubstring("later.jpg") &&
                                          ContainsSubstring("project.xml"));
    CHECK(voc_splits(voc.folder.path()).empty());
  }
  SECTION("in sibling folders") {
    for (const std::string split : {"train", "val"})
      voc.add("images/" + split + "/a.jpg", "labels/" + split + "/a.xml");
    CHECK(voc.paths("val") == VocNames{"images/val/a.jpg"});
  }
  SECTION("in Roboflow's folders, where an image of another split does not stand in for a missing one") {
    for (const std::string split : {"train", "valid", "test"}) voc.add(split + "/a.jpg", split + "/a.xml");
    voc.write("README.roboflow.txt", "Exported\n");
    CHECK(voc_splits(voc.folder.path()) == VocNames{"test", "train", "valid"});
    CHECK(voc.paths("valid") == VocNames{"valid/a.jpg"});
    std::filesystem::remove(voc.folder / "valid/a.jpg");
    CHECK_THROWS_WITH(voc.paths("valid"), ContainsSubstring("valid/a.xml: its image is missing"));
  }
  SECTION("unless two images could be meant") {
    voc.add("a.jpg", "a.xml");
    voc.write("a.png", voc.jpeg);
    CHECK_THROWS_WITH(voc.read(), ContainsSubstring("its image can be"));
    voc.write("a.xml", voc_xml("<filename>a.png</filename>"));
    CHECK(voc.paths() == VocNames{"a.png"});
  }
  SECTION("unless there is none") {
    CHECK_THROWS_WITH(voc.read(), ContainsSubstring("found no XML file"));
    CHECK_THROWS_WITH(read_voc(voc.folder / "absent"), ContainsSubstring("absent: cannot list"));
  }
}

TEST_CASE("a label list gets its background first") {
  const VocScratch voc;
  voc.add("a.jpg", "a.xml");
  const VocNames expected{"background", "dog", "cat"};
  voc.write("classes.txt", "dog\ncat\n");
  CHECK(voc.read().classes == expected);
  CHECK_THAT(all_notes(voc.read()), ContainsSubstring("classes.txt does not start with the background"));
  const auto map =
      voc.write("labelmap.txt", "# label:color_rgb:parts:actions\ndog:1,2,3::\nbackground:0,0,0::\ncat:4,5,6::\n");
  CHECK(read_class_list(map) == expected);
  CHECK(voc.read({.classes = {"cat"}}).images[0].objects[0].label == 1);
  CHECK_THROWS_WITH(read_class_list(voc.write("labels.txt", "a\nb\na\n")),
                    ContainsSubstring("line 3: the class 'a' is already on line 1"));
  CHECK_THROWS_WITH(read_class_list(voc.write("labels.txt", "\n")), ContainsSubstring("names no class"));
  CHECK_THROWS_AS(voc.read({.classes = {"cat", "cat"}}), ValueError);
}

TEST_CASE("the XML of labelImg, CVAT, Roboflow and VOC2012 is read as meant") {
  const VocScratch voc;
  voc.write("a.jpg", voc.jpeg);
  voc.write("a.xml", R"(<annotation verified="yes"><path>C:\R&D\a.jpg</path><size><width>0</width><height/></size>
    <object><part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
      <bndbox><ymax>19</ymax><xmax>30</xmax><ymin>4</ymin><xmin>5</xmin></bndbox><difficult>1</difficult>
      <actions><other>1</other></actions><name> person </name></object>
    <object><name>cat&#160;&amp;  dog</name><difficult>Unspecified</difficult>
      <bndbox><xmin>0.0</xmin><ymin> 1.25 </ymin><xmax>1.05e1</xmax><ymax>7,5</ymax></bndbox>
      <attributes><attribute><name>rotation</name><value>0.0</value></attribute></attributes></object>
    <object><name><![CDATA[person]]></name><difficult>False</difficult>
      <bndbox><xmin>-3</xmin><xmax>41</xmax><ymin>0</ymin><ymax>21</ymax></bndbox><polygon><x1>3</x1></polygon></object>
    <object/></annotation>)");
  const Annotations read = voc.read();
  CHECK(read.classes == VocNames{"background", "cat & dog", "person"});
  CHECK(read.images.at(0).objects ==
        std::vector<Object>{{{5, 4, 30, 19}, 2, true}, {{0, 1.25, 10.5, 7.5}, 1}, {{0, 0, 40, 20}, 2}});
  voc.write("a.xml", R"(<?xml version="1.0" encoding="ISO-8859-1"?>)" + voc_xml(voc_object("caf\xe9")));
  CHECK(voc.read().classes.at(1) == "café");
}

TEST_CASE("VOC boxes with no area are dropped and counted, and doubtful ones are noted") {
  const VocScratch voc;
  voc.add("a.jpg", "a.xml",
          voc_size(80, 40) + voc_object("cat", {5, 5, 5, 5}) + voc_object("cat", {9, 9, 9, 3}) +
              voc_object("cat", {90, 0, 99, 9}) + voc_object("background") + voc_object("Cat", {0.1, 0.1, 0.5, 0.5}));
  const Annotations read = voc.read();
  CHECK(read.dropped_boxes == 3);
  CHECK(read.images.at(0).objects.size() == 1);
  CHECK(read.images.at(0).width == 40);
  for (const char* note :
       {"no area within their image: 3", "is the background: 1", "first pixel", "another size", "only in case"}) {
    CHECK_THAT(all_notes(read), ContainsSubstring(note));
  }
}

TEST_CASE("an unknown VOC class is refused with its file, its line and the nearest name") {
  const VocScratch voc;
  voc.add("a.jpg", "a.xml", voc_object("horse") + voc_object("Hrose"));
  voc.write("label_list", "cat\nhorse\nsheep\n");
  CHECK_THROWS_WITH(voc.read({.skip_bad_files = true}),
                    ContainsSubstring("a.xml: line 7: the class 'Hrose' is not in") &&
                        ContainsSubstring("label_list; the nearest is 'horse'"));
}

TEST_CASE("a faulty VOC file or line stops the reading, or is skipped and counted") {
  const VocScratch voc;
  voc.add("a.jpg", "a.xml");
  std::string nested;
  for (int depth = 0; depth < 20000; ++depth) nested += "<a>";
  for (int depth = 0; depth < 20000; ++depth) nested += "</a>";
  const auto with_xmin = [](const std::string& xmin) {
    return voc_xml("<object><name>cat</name><bndbox>\n" + xmin +
                   "<ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>");
  };
  const std::vector<std::array<std::string, 3>> faults{
      {"b.jpg", voc.jpeg.substr(0, voc.jpeg.size() - 12), "b.jpg: "},
      {"all.txt", "a\nc.jpg b.xml\n", "c.jpg: cannot open"},
      {"all.txt", "a\nb.jpg c.xml\n", "c.xml: cannot open"},
      {"all.txt", "a\n\nb.jpg b.xml 7\n", "all.txt: line 3: found no XML file for 'b.jpg b.xml 7'"},
      {"all.txt", "c\na\n", "all.txt: line 1: "},
      {"b.xml", "", "b.xml: the file is empty"},
      {"b.xml", "<annotation>\n<object>\n</annotation>", "b.xml: line 3: it is not well-formed"},
      {"b.xml", "<annotations/>", "its root is 'annotations'"},
      {"b.xml", voc_xml("") + voc_xml(""), "line 3: a second <annotation>"},
      {"b.xml", voc_xml(nested), "nested more than 64 deep"},
      {"b.xml", voc_xml("<object><name>cat</name></object>"), "line 2: <object> has no <bndbox>"},
      {"b.xml", voc_xml(voc_object("")), "<name> is empty"},
      {"b.xml", voc_xml(voc_object("caf\xe9")), "is not UTF-8"},
      {"b.xml", with_xmin(""), "<bndbox> has no <xmin>"},
      {"b.xml", with_xmin("<xmin>NaN</xmin>"), "line 3: <xmin> is 'NaN'; expected a number"},
      {"b.xml", with_xmin("<xmin>1,234</xmin>"), "can be 1.234 or 1234"},
      {"b.xml", with_xmin("<xmin>1</xmin><xmin>2</xmin>"), "a second <xmin>"}};
  for (const auto& [name, content, message] : faults) {
    INFO(message);
    voc.add("b.jpg", "b.xml");
    voc.write("all.txt", "a\nb\n");
    voc.write(name, content);
    CHECK_THROWS_WITH(voc.read({.list = "all"}), ContainsSubstring(message));
    const Annotations read = voc.read({.list = "all", .skip_bad_files = true});
    CHECK(read.images.size() == 1);
    CHECK(read.skipped_images == 1);
    CHECK_THAT(all_notes(read), ContainsSubstring(message));
  }
  voc.add("b.jpg", "b.xml");
  voc.write("b.jpg", faults[0][1]);
  CHECK(voc.read({.check_images = false}).images.size() == 2);
  voc.write("all.txt", "b\n");
  CHECK_THROWS_WITH(voc.read({.list = "all", .skip_bad_files = true}), ContainsSubstring("all.txt: it gives no image"));
}

TEST_CASE("VOC boxes land on their objects, whether or not the tool turned the image") {
  const VocScratch voc;
  // A white patch near a corner of what is stored.
  const Box stored{24, 0, 40, 8};
  Image picture(40, 20);
  for (Index y = 0; y < 8; ++y) {
    for (Index x = 24; x < 40; ++x) picture.set_pixel(x, y, {255, 255, 255});
  }
  const auto add = [&](const std::string& stem, int orientation, const std::string& content) {
    voc.write(stem + ".jpg", test::jpeg_turned_by(test::text_of(encode_jpeg(picture)), orientation));
    voc.write(stem + ".xml", voc_xml(content));
  };
  const auto patch_in = [&](const std::string& stem) {
    const Image upright = read_image(voc.folder / (stem + ".jpg"));
    Box found{99, 99, 0, 0};
    for (Index y = 0; y < upright.height(); ++y) {
      for (Index x = 0; x < upright.width(); ++x) {
        if (upright.row(y)[3 * x] < 128) continue;
        found = {std::min(found.xmin, x + 0.0), std::min(found.ymin, y + 0.0), std::max(found.xmax, x + 1.0), y + 1.0};
      }
    }
    return found;
  };
  const auto box_of = [&](std::size_t place) { return voc.read().images.at(place).objects.at(0).box; };
  for (int orientation = 5; orientation <= 8; ++orientation) {
    INFO(orientation);
    // A half turn keeps the size, so that image follows the other.
    add("b", orientation - 4, voc_size(40, 20) + voc_object("patch", stored));
    for (const std::string& size : {voc_size(40, 20), std::string()}) {
      add("a", orientation, size + voc_object("patch", stored));
      CHECK(box_of(0) == patch_in("a"));
      CHECK(box_of(1) == patch_in("b"));
    }
    add("a", orientation, voc_size(20, 40) + voc_object("patch", patch_in("a")));
    add("b", orientation - 4, voc_size(40, 20) + voc_object("patch", patch_in("b")));
    CHECK(box_of(0) == patch_in("a"));
    CHECK(box_of(1) == patch_in("b"));
  }
  CHECK_THAT(all_notes(voc.read()), ContainsSubstring("assumed to have been labelled upright: 1"));
}

TEST_CASE("BCCD has the images and boxes that its files hold") {
  const std::filesystem::path folder = test::outside_data("bccd");
  if (!std::filesystem::exists(folder)) SKIP_TEST("the BCCD data set is absent");
  CHECK(voc_splits(folder) == VocNames{"test", "train", "trainval", "val"});
  const Annotations all = read_voc(folder, {.check_images = false});
  CHECK(all.classes == VocNames{"background", "Platelets", "RBC", "WBC"});
  CHECK(all.images.size() == 364);
  CHECK(all.dropped_boxes == 2);
  std::vector<Index> boxes(4);
  for (const AnnotatedImage& image : all.images) {
    for (const Object& object : image.objects) ++boxes.at(static_cast<std::size_t>(object.label));
  }
  CHECK(boxes == std::vector<Index>{0, 361, 4155 - 2, 372});
  CHECK(read_voc(folder, {.list = "test", .classes = all.classes}).images.size() == 72);
}

TEST_CASE("a split of annotations repeats, and barely changes when images are added or moved") {
  const auto make = [](int count, const std::string& folder) {
    Annotations made{{"background", "cat"}, {0, 1}, {}, 0, 0, {}};
    for (int id = 0; id < count; ++id) made.images.push_back({detail::text(folder, "/", id, ".jpg"), id, 1, 1, {}});
    return made;
  };
  const auto ids = [](const Annotations& part) {
    std::vector<std::int64_t> all;
    all.reserve(part.images.size());
    for (const AnnotatedImage& image : part.images) all.push_back(image.id);
    return all;
  };
  const auto [training, held_out] = hold_out(make(40, "here"), 0.25, 7);
  const std::vector<std::int64_t> held = ids(held_out);
  CHECK(held.size() == 10);
  CHECK(training.images.size() == 30);
  CHECK(held_out.classes == training.classes);
  CHECK(std::ranges::is_sorted(held));
  for (const std::int64_t id : ids(training)) CHECK(std::ranges::count(held, id) == 0);
  CHECK(ids(hold_out(make(40, "there"), 0.25, 7).held_out) == held);
  CHECK(ids(hold_out(make(40, "here"), 0.25, 8).held_out) != held);
  const std::vector<std::int64_t> later = ids(hold_out(make(41, "here"), 0.25, 7).held_out);
  CHECK(std::ranges::count_if(held, [&](std::int64_t id) { return std::ranges::count(later, id) == 0; }) <= 1);

  Annotations repeats = make(2, "here");
  repeats.images.insert(repeats.images.end(), {repeats.images[0], repeats.images[1]});
  const std::vector<std::int64_t> pair = ids(hold_out(repeats, 0.01).held_out);
  CHECK(pair == std::vector<std::int64_t>(2, pair.at(0)));
  CHECK(hold_out(make(3, "here"), 0).held_out.images.empty());
  CHECK_THROWS_AS(hold_out(make(1, "here"), 0.5), ValueError);
  CHECK_THROWS_AS(hold_out(make(9, "here"), 1), ValueError);
}
