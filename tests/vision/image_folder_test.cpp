#include <algorithm>
#include <array>
#include <filesystem>
#include <sampan/data/loader.hpp>
#include <sampan/vision/image_folder.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"

using namespace sampan;

namespace {

/// Each picture's red is its place in `names`.
void put_pictures(const test::ScratchFolder& folder, const std::vector<std::string>& names) {
  std::uint8_t red = 0;
  for (const std::string& name : names) {
    std::filesystem::create_directories((folder / name).parent_path());
    folder.write(name, test::text_of(vision::encode_png(vision::Image(4, 3, {red++, 7, 9}))));
  }
}

std::array<float, 2> red_and_green(const vision::Image& image) {
  return {static_cast<float>(image.pixel(3, 2).red), static_cast<float>(image.pixel(3, 2).green)};
}

auto picture_folder(const std::filesystem::path& root, const vision::ImageFolderOptions& options = {}) {
  return vision::ImageFolder{root, red_and_green, options};
}

using PictureNames = std::vector<std::string>;

PictureNames listed_pictures(const test::ScratchFolder& folder, const vision::ListImagesOptions& options = {}) {
  PictureNames names;
  for (const auto& path : vision::list_images(folder.path(), options)) {
    names.push_back(path.lexically_relative(folder.path()));
  }
  return names;
}

}  // namespace

TEST_CASE("list_images sorts the pictures and leaves out what is hidden") {
  const test::ScratchFolder folder;
  put_pictures(folder, {"b.JPG", "a b.png", "é.Jpeg", "c.jfif", "d.jpe", "notes.txt", "jpg", ".hidden.png", "._b.JPG",
                        "more.jpg/e.png", "more.jpg/deep/f.png", "__MACOSX/b.JPG", ".cache/g.png"});
  std::filesystem::create_directory_symlink(folder.path(), folder / "more.jpg/back up");
  CHECK(listed_pictures(folder) == PictureNames{"a b.png", "b.JPG", "c.jfif", "d.jpe", "é.Jpeg"});
  CHECK(listed_pictures(folder, {.recursive = true}) ==
        PictureNames{"a b.png", "b.JPG", "c.jfif", "d.jpe", "more.jpg/deep/f.png", "more.jpg/e.png", "é.Jpeg"});
  CHECK_THROWS_WITH(vision::list_images(folder / "absent"), ContainsSubstring("absent: cannot list the folder"));
  CHECK_THROWS_AS(vision::list_images(folder / "b.JPG"), IoError);
}

TEST_CASE("ImageFolder numbers classes as Python sorts their names", "[threads]") {
  const test::ScratchFolder folder;
  const test::ScratchFolder elsewhere;
  put_pictures(folder, {"10/a.png", "9/a.png", "Zebra/a.jpg", "ant/a.png", "ant/deep/b.png", "ant/._a.png",
                        "ant/Thumbs.db", ".ipynb_checkpoints/a.png", "__MACOSX/ant/a.png", "loose.png"});
  put_pictures(elsewhere, {"a.png"});
  std::filesystem::create_directory_symlink(elsewhere.path(), folder / "犬");

  const auto pictures = picture_folder(folder / "");
  static_assert(data::Dataset<decltype(pictures)>);
  CHECK(pictures.classes() == PictureNames{"10", "9", "Zebra", "ant", "犬"});
  REQUIRE(pictures.size() == 6);
  CHECK(pictures.files()[4] == vision::LabeledFile{folder / "ant/deep/b.png", 3});
  CHECK(pictures[4].first == std::array<float, 2>{4, 7});
  CHECK(pictures[4].second == 3);
  REQUIRE(pictures.notes().size() == 1);
  CHECK_THAT(pictures.notes()[0], ContainsSubstring("in no class's folder: 1"));
  CHECK_THROWS_WITH(pictures[6], ContainsSubstring("it has 6 samples, and none is 6"));
}

TEST_CASE("A validation folder takes the training folder's labels") {
  const test::ScratchFolder folder;
  put_pictures(folder, {"train/ant/a.png", "train/bee/a.png", "train/cat/a.png", "val/cat/a.png"});
  std::filesystem::create_directory(folder / "val/bee");
  const PictureNames classes = picture_folder(folder / "train").classes();
  const auto validation = picture_folder(folder / "val", {.classes = classes});
  CHECK(validation.classes() == classes);
  CHECK(validation[0].second == 2);
  CHECK(picture_folder(folder / "train", {.classes = {"cat", "bee", "ant"}})[0].second == 2);

  CHECK_THROWS_WITH(picture_folder(folder / "val"), ContainsSubstring("val/bee: this class has no picture"));
  CHECK_THROWS_WITH(picture_folder(folder / "val/cat"), ContainsSubstring("val/cat: it has no sub-folder"));
  CHECK_THROWS_WITH(picture_folder(folder / "val", {.classes = {"cat", "bee", "cat"}}),
                    ContainsSubstring("'cat' is listed twice"));
  std::filesystem::remove(folder / "val/cat/a.png");
  CHECK_THROWS_WITH(picture_folder(folder / "val", {.classes = classes}), ContainsSubstring("val: it has no picture"));
  put_pictures(folder, {"val/CATS/a.png"});
  CHECK_THROWS_WITH(picture_folder(folder / "val", {.classes = classes}),
                    ContainsSubstring("val/CATS: 'CATS' is not among the 3 classes given; the nearest is 'cat'"));
}

TEST_CASE("ImageFolder finds bad files when it is made, and skips them if asked", "[threads]") {
  const test::ScratchFolder folder;
  put_pictures(folder, {"ant/a.png", "ant/b.png", "bee/a.png"});
  folder.write("ant/b.png", test::read_file(folder / "ant/b.png").substr(0, 50));
  folder.write("bee/c.gif", "GIF89a");
  std::filesystem::create_symlink(folder / "gone.jpg", folder / "bee/b.jpg");
  CHECK_THROWS_WITH(picture_folder(folder.path()),
                    ContainsSubstring("3 of 5 pictures cannot be read") && ContainsSubstring("skip_bad_files") &&
                        ContainsSubstring("ant/b.png: the PNG is truncated") &&
                        ContainsSubstring("bee/b.jpg: cannot open it") && ContainsSubstring("its format is GIF"));

  const auto pictures = picture_folder(folder.path(), {.skip_bad_files = true});
  CHECK(pictures.skipped_images() == 3);
  CHECK(pictures.files() == std::vector<vision::LabeledFile>{{folder / "ant/a.png", 0}, {folder / "bee/a.png", 1}});
  REQUIRE(pictures.notes().size() == 3);
  CHECK_THAT(pictures.notes()[0], ContainsSubstring("ant/b.png"));
  CHECK_THROWS_WITH(picture_folder(folder.path(), {.skip_bad_files = true, .image = {.max_pixels = 11}}),
                    ContainsSubstring("5 of 5 pictures") && ContainsSubstring("over the limit of 11"));
}

TEST_CASE("A DataLoader's workers read an ImageFolder", "[threads]") {
  const test::ScratchFolder folder;
  PictureNames names;
  for (int i = 0; i < 12; ++i) names.push_back(detail::text(i / 4, "/", i % 4, ".png"));
  put_pictures(folder, names);
  const auto pictures = picture_folder(folder.path());
  data::DataLoader loader{pictures, data::BatchSampler{data::Shuffle{pictures.size()}, 5}, {.workers = 2}};

  std::vector<Index> seen;
  for (const auto& batch : loader) {
    const auto [colors, labels] = batch;
    for (Index row = 0; row < batch.size(); ++row) {
      const Index index = batch.indices()[static_cast<std::size_t>(row)];
      CHECK(colors.to_vector()[static_cast<std::size_t>(2 * row)] == static_cast<float>(index));
      CHECK(labels.to_vector()[static_cast<std::size_t>(row)] == index / 4);
      seen.push_back(index);
    }
  }
  std::ranges::sort(seen);
  CHECK(seen == std::vector<Index>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});

  std::filesystem::remove(folder / "1/3.png");
  const auto run_epoch = [&] {
    for ([[maybe_unused]] const auto& batch : loader) {
    }
  };
  CHECK_THROWS_WITH(run_epoch(), ContainsSubstring("sample 7") && ContainsSubstring("1/3.png: cannot open it"));
}

TEST_CASE("A folder of splits is not taken for one of classes") {
  const auto [training, other] = GENERATE(table<std::string, std::string>({{"train", "test"},
                                                                           {"Training", "Valid"},
                                                                           {"seg_train", "seg_test"},
                                                                           {"training_set", "test_set"},
                                                                           {"train", "test1"},
                                                                           {"TrainSet", "holdout"}}));
  const test::ScratchFolder folder;
  put_pictures(folder, {training + "/cats/1.png", training + "/dogs/2.png", other + "/cats/3.png"});
  CHECK_THROWS_WITH(picture_folder(folder.path()), ContainsSubstring("splits, not classes"));
  CHECK(picture_folder(folder.path(), {.classes = {training, other}}).size() == 3);
  const vision::SplitFolders splits = vision::find_split_folders(folder.path()).value();
  CHECK(picture_folder(splits.training).classes() == std::vector<std::string>{"cats", "dogs"});
  CHECK((other == "Valid" ? splits.validation : splits.test) == folder / other);
}

TEST_CASE("Splits without one for training are not taken for classes") {
  const std::string other = GENERATE("val", "Validation", "seg_val", "test");
  const test::ScratchFolder folder;
  put_pictures(folder, {"test/cats/1.png", other + "/cats/2.png", other + "/dogs/3.png"});
  CHECK_THROWS_WITH(picture_folder(folder.path()), ContainsSubstring("splits, not classes"));
}

TEST_CASE("A train among other classes is a class") {
  const test::ScratchFolder folder;
  put_pictures(folder, {"train/1.png", "steam_train/2.png", "test_tube/3.png"});
  CHECK(picture_folder(folder.path()).classes().size() == 3);
  const test::ScratchFolder nested;
  put_pictures(nested, {"train/steam/1.png", "train/diesel/2.png", "valley/3.png", "protest/4.png"});
  CHECK(picture_folder(nested.path()).classes().size() == 3);
}
