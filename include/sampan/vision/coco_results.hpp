// COCO's results file: a list of every image's detections.
#pragma once
#include <sampan/core/begin_header.inc>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/datasets/coco_records.hpp>
#include <sampan/vision/detection/scored_image.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan::vision {

/// `detections` has those of each image of `annotations`, in pixels. Boxes are clipped to their image. A class that has
/// `no_category` is left out. The file is replaced whole or not at all. For an image that was resized after labelling,
/// the file is in the pixels of its annotation.
void write_coco_results(const std::filesystem::path& path, const Annotations& annotations,
                        std::span<const std::vector<Detection>> detections);

/// The detections of each image of `annotations`, with its labels. They are not clipped. An image or a category that
/// `annotations` lacks is an IoError.
std::vector<std::vector<Detection>> read_coco_results(const std::filesystem::path& path,
                                                      const Annotations& annotations);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/coco_results.ipp>
#endif

#include <sampan/core/end_header.inc>
