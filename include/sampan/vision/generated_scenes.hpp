// Made-up pictures of coloured shapes, for trying a detector without data.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/vision/augmentation/labeled_image.hpp>
#include <sampan/vision/augmentation/uniform_draws.hpp>
#include <sampan/vision/image_io.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan::vision {

/// By label.
inline std::vector<std::string> scene_classes() { return {"background", "disc", "square", "triangle"}; }

/// One to three discs, squares and triangles, each 20% to 55% of the shorter side, on a shaded and noisy background.
/// Their boxes do not overlap. The scene depends on the arguments alone, and the shared random stream is not used. Its
/// sides must be at least 16 pixels.
LabeledImage generate_scene(std::uint64_t seed, Index index, ImageSize size);

/// Writes the scenes 0 to count - 1 as scene_00000.jpg, its Pascal VOC annotation scene_00000.xml, and so on. The
/// folder is created if need be, and files of those names are replaced.
void write_scenes(const std::filesystem::path& folder, Index count, ImageSize size, std::uint64_t seed = 0);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/generated_scenes.ipp>
#endif

#include <sampan/core/end_header.inc>
