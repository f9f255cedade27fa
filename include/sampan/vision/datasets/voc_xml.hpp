// One Pascal VOC annotation file.
#pragma once

#include <filesystem>
#include <sampan/vision/datasets/image_labels.hpp>

namespace sampan::detail {

/// Only the root's own objects, which leaves out the parts of a person. Throws IoError, with the line.
ImageLabels read_voc_xml(const std::filesystem::path& path);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/voc_xml.ipp>
#endif
