#include <sampan/vision/coco.hpp>
#include <sampan/vision/coco_results.hpp>
#include <sampan/vision/voc.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "vision/annotation_checks.hpp"

namespace sampan::test {
namespace {

/// One picture, with copies of one box that was drawn on it at another size, in both formats.
struct ResizedPicture {
  ResizedPicture(vision::ImageSize labelled, vision::ImageSize now, vision::Box box, int orientation = 1,
                 int copies = 1) {
    folder.write("a.jpg",
                 jpeg_turned_by(text_of(vision::encode_jpeg(vision::Image(now.width, now.height))), orientation));
    std::string objects;
    std::string annotations;
    for (int copy = 0; copy < copies; ++copy) {
      objects += detail::text("<object><name>cat</name><bndbox><xmin>", box.xmin, "</xmin><ymin>", box.ymin,
                              "</ymin><xmax>", box.xmax, "</xmax><ymax>", box.ymax, "</ymax></bndbox></object>");
      annotations += detail::text(copy > 0 ? "," : "", R"({"image_id": 1, "category_id": 1, "area": 100, "bbox": [)",
                                  box.xmin, ",", box.ymin, ",", box.width(), ",", box.height(), "]}");
    }
    folder.write("a.xml", detail::text("<annotation><size><width>", labelled.width, "</width><height>", labelled.height,
                                       "</height></size>", objects, "</annotation>"));
    const std::string size =
        labelled.width > 0 ? detail::text(R"(, "width": )", labelled.width, R"(, "height": )", labelled.height) : "";
    folder.write("set.json", detail::text(R"({"categories": [{"id": 1, "name": "cat"}], "annotations": [)", annotations,
                                          R"(], "images": [{"id": 1, "file_name": "a.jpg")", size, "}]}"));
  }

  vision::Annotations read(bool coco) const {
    return coco ? vision::read_coco(folder / "set.json") : vision::read_voc(folder.path());
  }
  vision::Box box(bool coco) const { return read(coco).images.at(0).objects.at(0).box; }

  ScratchFolder folder;
};

}  // namespace

TEST_CASE("boxes are scaled to a picture that was resized after it was labelled") {
  const bool coco = GENERATE(false, true);
  CHECK(ResizedPicture({80, 40}, {40, 20}, {50, 8, 70, 30}).box(coco) == vision::Box{25, 4, 35, 15});
  CHECK(ResizedPicture({20, 10}, {40, 20}, {5, 1, 20, 9}).box(coco) == vision::Box{10, 2, 40, 18});
  CHECK(iou(ResizedPicture({81, 41}, {40, 20}, {0, 0, 81, 41}).box(coco), vision::Box{0, 0, 40, 20}) > 0.9999);
  // Stored on its side, and labelled as it is stored or upright.
  CHECK(ResizedPicture({80, 40}, {40, 20}, {50, 8, 70, 30}, 6).box(coco) == vision::Box{5, 25, 16, 35});
  CHECK(ResizedPicture({40, 80}, {40, 20}, {10, 50, 32, 70}, 6).box(coco) == vision::Box{5, 25, 16, 35});
}

TEST_CASE("boxes that cannot be scaled to their picture are refused") {
  const bool coco = GENERATE(false, true);
  CHECK_THROWS_WITH(
      ResizedPicture({80, 60}, {40, 20}, {5, 8, 9, 12}).read(coco),
      ContainsSubstring("a.jpg: it is 40x20, but its annotation gives 80x60, which has other proportions"));
  CHECK_THROWS_WITH(ResizedPicture({20, 10}, {40, 20}, {25, 4, 35, 15}).read(coco), ContainsSubstring("do not fit"));
  CHECK_THROWS_WITH(ResizedPicture({}, {40, 20}, {50, 8, 70, 30}, 1, 5).read(coco),
                    ContainsSubstring("5 of 5 boxes lie outside"));
  // The annotation's size was corrected, but not its boxes.
  CHECK_THROWS_WITH(ResizedPicture({40, 20}, {40, 20}, {50, 8, 70, 30}, 1, 5).read(coco),
                    ContainsSubstring("5 of 5 boxes lie outside"));
  CHECK_THROWS_WITH(ResizedPicture({40, 20}, {40, 20}, {0.25, 0.25, 0.5, 0.5}, 1, 5).read(coco),
                    ContainsSubstring("give them in pixels"));
}

TEST_CASE("a tile of a larger picture may have that picture's boxes on every side") {
  const ResizedPicture tile({40, 20}, {40, 20}, {50, 8, 70, 30}, 1, 5);
  std::string xml = read_file(tile.folder / "a.xml");
  xml.insert(xml.find("<object>"),
             "<object><name>cat</name><bndbox><xmin>-9</xmin><ymin>1</ymin><xmax>-2</xmax><ymax>5</ymax></bndbox>"
             "</object>");
  tile.folder.write("a.xml", xml);
  CHECK(tile.read(false).dropped_boxes == 6);
}

TEST_CASE("COCO's results for a resized picture are in the pixels of its annotations") {
  const ResizedPicture picture({80, 40}, {40, 20}, {50, 8, 70, 30});
  const vision::Annotations read = picture.read(true);
  CHECK(read.images.at(0).objects.at(0).area == 25.0);
  const std::vector<std::vector<vision::Detection>> found{{{{25, 4, 35, 15}, 1, 0.5}}};
  vision::write_coco_results(picture.folder / "results.json", read, found);
  CHECK_THAT(read_file(picture.folder / "results.json"), ContainsSubstring("[50, 8, 20, 22]"));
  CHECK(vision::read_coco_results(picture.folder / "results.json", read) == found);
}

}  // namespace sampan::test
