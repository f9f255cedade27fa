// --task=infer: pictures with their boxes drawn, and the same as JSON.
#pragma once

#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sampan/io/atomic_file.hpp>
#include <sampan/vision/draw.hpp>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/image_io.hpp>
#include <span>
#include <string>
#include <vector>

#include "mobilenet_ssd/backend.hpp"

namespace ssd {

using namespace sampan;

inline std::vector<std::filesystem::path> pictures_at(const std::filesystem::path& path) {
  if (!is_directory(path)) return {path};
  std::vector<std::filesystem::path> pictures = vision::list_images(path);
  if (pictures.empty()) throw IoError(path.string() + ": the folder has no JPEG or PNG file");
  return pictures;
}

inline std::filesystem::path drawing_of(const std::filesystem::path& picture, const Flags& flags) {
  std::filesystem::path drawing = flags.output_dir / picture.filename();
  if (!detail::has_image_extension(drawing)) drawing += ".jpg";
  std::error_code ignored;
  if (equivalent(picture, drawing, ignored))
    throw IoError(picture.string() + ": its drawing would replace it; choose another --output_dir");
  return drawing;
}

/// Finds the faulty pictures before anything is written.
inline std::vector<std::filesystem::path> usable_pictures(const Flags& flags) {
  std::vector<std::filesystem::path> usable;
  const std::vector<std::filesystem::path> all = pictures_at(flags.image_path);
  for (const std::filesystem::path& picture : all) {
    drawing_of(picture, flags);
    try {
      vision::check_image(picture);
      usable.push_back(picture);
    } catch (const IoError& error) {
      if (!flags.skip_bad_files) throw;
      std::cout << "skipped " << error.what() << '\n';
    }
  }
  if (usable.size() < all.size())
    std::cout << "skipped " << all.size() - usable.size() << " of " << all.size() << " pictures\n";
  return usable;
}

inline void infer(const Flags& flags, const Model& model) {
  using Json = nlohmann::ordered_json;
  Json report = Json::array();
  for (const std::filesystem::path& picture : usable_pictures(flags)) {
    vision::Image image = vision::read_image(picture);
    const Model::Found found = model.detect(image);
    Json boxes = Json::array();
    for (const auto& [box, label, score] : found) {
      boxes.push_back({{"name", model.classes.at(label)},
                       {"label", label},
                       {"score", score},
                       {"box", {box.xmin, box.ymin, box.xmax, box.ymax}}});
    }
    report.push_back(
        {{"image", picture.string()}, {"width", image.width()}, {"height", image.height()}, {"detections", boxes}});
    vision::draw_detections(image, found, model.classes);
    const std::filesystem::path drawing = drawing_of(picture, flags);
    vision::write_image(drawing, image);
    std::cout << detail::printable(drawing.string()) << ": " << found.size() << " boxes\n";
  }
  const std::filesystem::path path = std::filesystem::path(flags.output_dir) / "detections.json";
  // A file's name need not be UTF-8.
  const std::string json = report.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
  io::AtomicFile file(path);
  file.write(std::as_bytes(std::span(json)));
  file.commit();
  std::cout << "the boxes are in " << path.string() << std::endl;
}

}  // namespace ssd
