// Tells a file of annotations by how it starts.
#pragma once

#include <filesystem>
#include <optional>
#include <sampan/core/config.hpp>
#include <string>
#include <string_view>

namespace sampan::vision {

/// The formats of boxes that are read. Their files can be UTF-8, or UTF-16 with a byte-order mark, with any line ends;
/// XML can also declare Latin-1. XML and COCO's JSON can be 64 levels deep.
enum class AnnotationFormat {
  voc,   ///< see read_voc
  coco,  ///< see read_coco
  /// Each image has a `.txt` file of its name, beside it or in `labels/` in place of `images/`, of at most 100,000
  /// lines of 1 MiB. A line has a class's number and then, in fractions of the upright image, a box's centre and size,
  /// or the corners of a polygon or a turned box. A track's number can follow, and so can keypoints: with visibilities,
  /// or any if `data.yaml` has `kpt_shape`. Pixels, a score after the box, boxes given as two corners and a title in a
  /// class list are refused. So are lines that may be boxes with keypoints of two values; if they are polygons, add
  /// `task: segment` to `data.yaml`.
  ///
  /// Classes and splits (folders or list files) come from a YAML file such as `data.yaml`, which needs yaml-cpp, or
  /// from Darknet's `obj.data`; either can have 1 MiB. A `val` or `test` that is absent, or the same as `train`, is no
  /// split. Without such a file, splits are found as for VOC, and the classes are those of the nearest `classes.txt`,
  /// `.names` or `.labels` file, or else the numbers. An image without a `.txt` file shows no object if a configured
  /// split or a list has it, and is otherwise left out as not yet labelled.
  yolo,
  /// Each image has a JSON file of at most 64 MiB and 2 million values. Images, splits and classes are found as for
  /// VOC; `imageData` is not read. A rectangle, polygon, circle or mask gives the box around it, and those with the
  /// same label and `group_id` are one object. Points, lines and the label `__ignore__` are left out and counted.
  labelme,
  /// "CVAT for images": one XML file for many images, of at most 256 MiB and 16 million tags, attributes and lines. A
  /// box, polygon, ellipse or mask gives the box around it, with its `rotation`, and groups are as in LabelMe. Other
  /// shapes and tags are left out and counted. The classes are those that the file declares, and a project's subsets
  /// are its splits.
  cvat,
};

}  // namespace sampan::vision

namespace sampan::detail {

/// Such as "Pascal VOC".
std::string_view format_name(vision::AnnotationFormat format);

/// Of the format's files, with the dot.
std::string_view format_extension(vision::AnnotationFormat format);

/// For messages: "XML", "JSON" or "text".
std::string_view file_word(vision::AnnotationFormat format);

/// The first 64 KiB in lower case, for finding ASCII words: other bytes are left out. Empty if it cannot be read.
std::string ascii_start_of(const std::filesystem::path& file);

struct FileKind {
  std::optional<vision::AnnotationFormat> format{};
  std::string_view unread{};  ///< the name of a known format that is not read
};

FileKind kind_of_file(const std::filesystem::path& file);

/// "it is ..., which is not read", and the remedy.
std::string unread_format_reason(std::string_view name);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/annotation_format.ipp>
#endif
