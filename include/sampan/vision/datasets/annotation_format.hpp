// Tells a file of annotations by how it starts.
#pragma once

#include <filesystem>
#include <optional>
#include <sampan/core/config.hpp>
#include <string>
#include <string_view>

namespace sampan::vision {

/// The formats of boxes that are read.
enum class AnnotationFormat { voc, coco, yolo, labelme, cvat };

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
