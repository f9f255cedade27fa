// A detection data set's description, whichever format it was read from.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <sampan/vision/detection/box.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <string>
#include <vector>

namespace sampan::vision {

/// A picture's file, its size and its objects.
struct AnnotatedImage {
  /// Not a std::filesystem::path, which also stores each of its parts, and would outweigh the boxes of a large set.
  std::string path;
  std::int64_t id = 0;  ///< COCO's; in other formats, the image's place in its list
  Index width = 0;      ///< of the image as read_image gives it, which is upright
  Index height = 0;
  std::vector<Object> objects;  ///< in those pixels
  /// How the image was resized after it was labelled: the boxes in its annotation were multiplied by these.
  double scale_x = 1;
  double scale_y = 1;

  friend bool operator==(const AnnotatedImage&, const AnnotatedImage&) = default;
};

/// The category id of a class that a COCO file does not have, and of its background.
inline constexpr std::int64_t no_category = std::numeric_limits<std::int64_t>::min();

/// A detection data set's classes and pictures.
struct Annotations {
  std::vector<std::string> classes;        ///< by label; the first is the background
  std::vector<std::int64_t> category_ids;  ///< by label: COCO's ids; in other formats, the labels themselves
  std::vector<AnnotatedImage> images;

  Index dropped_boxes = 0;         ///< those with no area
  Index skipped_images = 0;        ///< those left out under `skip_bad_files`
  std::vector<std::string> notes;  ///< what was derived, dropped or skipped, in sentences for the user

  /// The ids that a COCO file gives as texts, by the negative numbers that stand for them above.
  std::map<std::int64_t, std::string> text_ids{};
  ImageOptions image_options{};  ///< with which the images are to be read
};

}  // namespace sampan::vision
