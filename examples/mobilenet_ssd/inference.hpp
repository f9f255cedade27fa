// --task=infer: pictures with their boxes drawn, and the same as JSON.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/io/logs/escape.hpp>
#include <sampan/vision/draw.hpp>
#include <sampan/vision/image_io.hpp>
#include <sampan/vision/images/pictures.hpp>
#include <span>
#include <string>
#include <vector>

#include "mobilenet_ssd/backend.hpp"

namespace ssd {

using namespace sampan;

inline std::vector<std::filesystem::path> pictures_at(const std::filesystem::path& path) {
  if (!is_directory(path)) return {path};
  std::vector<std::filesystem::path> pictures = vision::list_pictures(path);
  if (pictures.empty()) throw IoError(path.string() + ": the folder has no picture");
  return pictures;
}

inline std::filesystem::path drawing_of(const std::filesystem::path& picture, const Flags& flags) {
  std::filesystem::path drawing = flags.output_dir / picture.filename();
  if (!vision::has_image_name(drawing)) drawing += ".jpg";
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
      vision::check_image(picture, flags.image);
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

using Json = nlohmann::ordered_json;

inline void write_json(const std::filesystem::path& path, const Json& value) {
  // A file's name need not be UTF-8.
  const std::string json = value.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
  io::AtomicFile file(path);
  file.write(std::as_bytes(std::span(json)));
  file.commit();
}

inline Json entry_of(const std::filesystem::path& picture, vision::ImageSize size, const Model::Found& found,
                     const std::vector<std::string>& classes) {
  Json boxes = Json::array();
  for (const auto& [box, label, score] : found) {
    boxes.push_back({{"name", classes.at(label)},
                     {"label", label},
                     {"score", score},
                     {"box", {box.xmin, box.ymin, box.xmax, box.ymax}}});
  }
  return {{"image", picture.string()}, {"width", size.width}, {"height", size.height}, {"detections", boxes}};
}

inline void infer(const Flags& flags, const Model& model) {
  const std::vector<std::filesystem::path> pictures = usable_pictures(flags);
  Json report = Json::array();
  // It marks the folder as one of drawings, which can be replaced.
  const std::filesystem::path listing = std::filesystem::path(flags.output_dir) / "detections.json";
  if (!exists(listing)) {
    if (std::filesystem::is_directory(flags.output_dir) && !vision::list_images(flags.output_dir).empty()) {
      throw IoError(flags.output_dir + ": it has pictures that are not drawings; choose another --output_dir");
    }
    write_json(listing, report);
  }
  const auto batch_size = static_cast<std::size_t>(flags.batch_size.value_or(8));
  for (std::size_t first = 0; first < pictures.size(); first += batch_size) {
    std::vector<vision::Image> images(std::min(batch_size, pictures.size() - first));
    for (std::size_t i = 0; i < images.size(); ++i) images[i] = vision::read_image(pictures[first + i], flags.image);
    const std::vector<Model::Found> found = model.detect(images);
    for (std::size_t i = 0; i < images.size(); ++i) {
      const std::filesystem::path& picture = pictures[first + i];
      report.push_back(entry_of(picture, images[i].size(), found[i], model.settings.classes));
      vision::draw_detections(images[i], found[i], model.settings.classes);
      const std::filesystem::path drawing = drawing_of(picture, flags);
      vision::write_image(drawing, images[i]);
      std::cout << io::escape(drawing.string()) << ": " << found[i].size() << " boxes\n";
    }
  }
  write_json(listing, report);
  std::cout << "the boxes are in " << listing.string() << std::endl;
}

}  // namespace ssd
