// One file of LabelMe, or of a tool that writes its JSON.
#pragma once

#include <filesystem>
#include <sampan/vision/datasets/image_labels.hpp>

namespace sampan::detail {

/// Throws IoError, naming the shape.
ImageLabels read_labelme_json(const std::filesystem::path& path);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/labelme_json.ipp>
#endif
