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
///
/// Every reader treats boxes alike:
/// - Coordinates are continuous pixels of the upright image, from (0, 0) to (width, height), taken as written. VOC's
///   count from 1, but many tools count from 0, so nothing is subtracted.
/// - Corners can come in either order. Boxes are clipped to the image, and dropped if they then have no area.
/// - If an annotation gives another size with the image's proportions, to within a pixel, its boxes are scaled. Other
///   proportions make the file faulty, as do boxes that fit the image and not the size given.
/// - A data set is refused if five boxes or more, and a tenth of all, lie within the first pixel, as fractions would;
///   or beyond the right or the bottom, as after shrinking. Tiles, which have boxes on every side, are read.
/// - Some tools obey EXIF's orientation and some do not. The annotation's size, or else its boxes, tell which, and the
///   boxes are turned if need be. A half turn, a mirror or a square does not tell; it is taken as labelled upright,
///   unless all the images that do tell were labelled as stored.
/// - In a class's name, letter case counts, but the kind and number of spaces do not. Boxes of a class called
///   `background`, `_background_` or `__background__` are left out.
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
