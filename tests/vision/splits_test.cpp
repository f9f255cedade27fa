#include <filesystem>
#include <initializer_list>
#include <sampan/vision/datasets/splits.hpp>
#include <sampan/vision/image_io.hpp>
#include <sampan/vision/images/pictures.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "vision/annotation_checks.hpp"

namespace sampan::test {
namespace {

/// The pictures a.png and b.png with their XML files, and lists of which the first has both and the others only b.
void write_listed_voc(const ScratchFolder& folder, std::initializer_list<std::string> lists) {
  for (const std::string stem : {"a", "b"}) {
    vision::write_image(folder / (stem + ".png"), vision::Image(8, 8));
    folder.write(stem + ".xml",
                 "<annotation><object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"
                 "</bndbox></object></annotation>");
  }
  for (const std::string& list : lists) {
    write_below(folder, "ImageSets/Main/" + list + ".txt", list == *lists.begin() ? "a\nb\n" : "b\n");
  }
}

}  // namespace

TEST_CASE("splits: neither the test split nor one that is trained on is chosen for validation") {
  const ScratchFolder folder;
  write_listed_voc(folder, {});
  CHECK(vision::FolderSplits(folder.path()).training().value().empty());
  CHECK_FALSE(vision::FolderSplits(folder.path()).validation(""));

  write_listed_voc(folder, {"trainval", "train", "val"});
  const vision::FolderSplits without_test(folder.path());
  CHECK(without_test.format() == vision::AnnotationFormat::voc);
  CHECK(without_test.training().value() == "train");
  CHECK(without_test.training(false).value() == "trainval");
  CHECK(without_test.validation("train").value() == "val");
  CHECK_FALSE(without_test.validation("trainval"));
  CHECK_FALSE(without_test.validation("val"));
  CHECK(without_test.test().value() == "val");

  write_listed_voc(folder, {"trainval", "test"});
  const vision::FolderSplits splits(folder.path());
  CHECK(splits.training().value() == "trainval");
  CHECK_FALSE(splits.validation("trainval"));
  for (const char* list : {"val", "lists/Validation.txt", "instances_val2017.json"}) CHECK(splits.is_validation(list));
  for (const char* list : {"test", "trainval", "val/final.txt"}) CHECK_FALSE(splits.is_validation(list));
  CHECK(splits.test().value() == "test");

  vision::Annotations held_out = splits.read("test");
  held_out.images.at(0).path = folder / "ImageSets/../b.png";
  const vision::Annotations rest = vision::without_images_of(held_out, splits.read("trainval"));
  REQUIRE(rest.images.size() == 1);
  CHECK(rest.images[0].path.ends_with("a.png"));
}

TEST_CASE("splits: a COCO file belongs to the split of its name, or else of its folder") {
  const ScratchFolder folder;
  vision::write_image(folder / "Valid/a.png", vision::Image(8, 8));
  write_below(folder, "Valid/_annotations.coco.json", R"({"categories": [{"id": 3, "name": "cat"}], "annotations": [],
      "images": [{"id": 9, "file_name": "a.png", "width": 8, "height": 8}]})");
  write_below(folder, "test.json", " [{}]");
  CHECK(vision::holds_coco_results(folder / "test.json"));
  CHECK(vision::FolderSplits(folder.path()).training().value() == "Valid/_annotations.coco.json");

  write_below(folder, "annotations/instances_train2014.json", R"({"images": []})");
  write_below(folder, "annotations/instances_train2017.json", R"({"images": []})");
  const vision::FolderSplits splits(folder.path());
  CHECK(splits.format() == vision::AnnotationFormat::coco);
  CHECK(splits.coco_files().size() == 3);
  CHECK_FALSE(splits.training());
  CHECK(splits.test().value() == "Valid/_annotations.coco.json");
  CHECK(splits.list_for("other.json") == "other.json");
  CHECK(splits.read(splits.list_for("validation")).images.at(0).id == 9);
  CHECK(vision::FolderSplits(folder.path(), {.year = "2017"}).training().value() ==
        "annotations/instances_train2017.json");

  write_listed_voc(folder, {});
  CHECK(vision::FolderSplits(folder.path()).format() == vision::AnnotationFormat::voc);
  CHECK(vision::FolderSplits(folder.path(), {.format = vision::AnnotationFormat::coco}).coco_files().size() == 3);
}

TEST_CASE("list_pictures: it also names the pictures that cannot be read") {
  const ScratchFolder folder;
  for (const char* name : {"b.JPG", "a.webp", "c.txt", ".d.png"}) folder.write(name, "");
  CHECK(vision::list_pictures(folder.path()) == std::vector{folder / "a.webp", folder / "b.JPG"});
  CHECK(vision::has_image_name("b.JPG"));
  CHECK_FALSE(vision::has_image_name("a.webp"));
}

}  // namespace sampan::test
