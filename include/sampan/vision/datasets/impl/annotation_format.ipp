// The bodies of vision/datasets/annotation_format.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/annotation_format.hpp>
#include <sampan/vision/datasets/image_labels.hpp>
#include <sampan/vision/image_files.hpp>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY std::string_view format_name(vision::AnnotationFormat format) {
  constexpr std::array<std::string_view, 5> names{"Pascal VOC", "COCO", "YOLO", "LabelMe", "CVAT"};
  return names.at(static_cast<std::size_t>(format));
}

SAMPAN_BODY std::string_view format_extension(vision::AnnotationFormat format) {
  constexpr std::array<std::string_view, 5> extensions{".xml", ".json", ".txt", ".json", ".xml"};
  return extensions.at(static_cast<std::size_t>(format));
}

SAMPAN_BODY std::string_view file_word(vision::AnnotationFormat format) {
  const std::string_view extension = format_extension(format);
  return extension == ".xml" ? "XML" : extension == ".json" ? "JSON" : "text";
}

SAMPAN_BODY std::string ascii_start_of(const std::filesystem::path& file) {
  try {
    std::string start = ByteSource(file).read_text(0, std::size_t{1} << 16);
    std::erase_if(start, [](unsigned char letter) { return letter == 0 || letter > 127; });
    return lowercased(trimmed(start));
  } catch (const IoError&) {
    return {};
  }
}

/// The kind of the first of the words that `start` has.
inline FileKind kind_by_words(std::string_view start,
                              std::initializer_list<std::pair<std::string_view, FileKind>> words) {
  for (const auto& [word, kind] : words) {
    if (start.find(word) != std::string_view::npos) return kind;
  }
  return {};
}

inline FileKind kind_of_xml(std::string_view start) {
  using enum vision::AnnotationFormat;
  return kind_by_words(start, {{"bndbox", {voc}},
                               {"<track ", {.unread = "CVAT's XML for video"}},
                               {"<annotations", {cvat}},
                               {"<pt>", {.unread = "the XML of LabelMe's web tool"}},
                               {"<dataset", {.unread = "dlib's XML"}},
                               {"<annotation", {voc}}});
}

inline FileKind kind_of_json(std::string_view start) {
  using enum vision::AnnotationFormat;
  if (start.starts_with('[')) {
    return kind_by_words(start, {{R"(labels")", {.unread = "Label Studio's or Scalabel's JSON"}},
                                 {R"("result")", {.unread = "Label Studio's JSON"}},
                                 {R"("coordinates")", {.unread = "Create ML's JSON"}}});
  }
  // A long list of categories can fill the whole start. A short one is a list of classes beside other labels.
  const bool is_long = start.size() > 16'000;
  return kind_by_words(start, {{R"("file_name")", {coco}},
                               {R"("category_id")", {coco}},
                               {R"("imagepath")", {labelme}},
                               {R"("imagedata")", {labelme}},
                               {R"("shapes")", {labelme}},

                               {R"("asset")", {.unread = "VoTT's JSON"}},
                               {R"("regions")", {.unread = "the JSON of the VGG Image Annotator"}},
                               {R"("classtitle")", {.unread = "Supervisely's JSON"}},
                               {R"("items")", {.unread = "Datumaro's JSON"}},
                               {R"("bounding_box")", {.unread = "Darwin's or Labelbox's JSON"}},
                               {R"("images")", {coco}},
                               {R"("annotations")", {coco}},
                               {R"("categories")", is_long ? FileKind{coco} : FileKind{}}});
}

/// By the first line that could hold a box.
inline FileKind kind_of_text(std::string_view start) {
  for (int tries = 0; tries < 5 && !start.empty(); ++tries) {
    const std::string_view line = start.substr(0, start.find_first_of("\r\n"));
    start = trimmed(start.substr(line.size()));
    const std::vector<std::string_view> cells = cells_of(line, " \t,;");
    const auto numbers = std::ranges::count_if(cells, [](auto cell) { return plain_number(cell).has_value(); });
    if (numbers < 4 || cells[0].starts_with('#')) continue;
    if (numbers == std::ssize(cells)) return numbers > 4 ? FileKind{vision::AnnotationFormat::yolo} : FileKind{};
    if (has_picture_extension(cells[0])) return {.unread = "a list of images with their boxes, as for Keras YOLO"};
    if (plain_number(cells[0])) return {.unread = numbers >= 8 ? "DOTA's text" : ""};
    return {.unread = numbers >= 14 ? "KITTI's text" : "text with a class's name before each box"};
  }
  return {};
}

SAMPAN_BODY FileKind kind_of_file(const std::filesystem::path& file) {
  const std::string extension = lower_extension(file);
  if (extension == ".xml") return kind_of_xml(ascii_start_of(file));
  if (extension == ".json") return kind_of_json(ascii_start_of(file));
  if (extension == ".txt") return kind_of_text(ascii_start_of(file));
  if (extension == ".csv" || extension == ".tsv") return {.unread = "a CSV table"};
  if (extension == ".jsonl" || extension == ".ndjson") return {.unread = "JSON Lines"};
  if (extension == ".tfrecord" || extension == ".record") return {.unread = "a TFRecord file"};
  if (extension == ".parquet") return {.unread = "a Parquet table"};
  return {};
}

SAMPAN_BODY std::string unread_format_reason(std::string_view name) {
  return text("it is ", name, ", which is not read; export the labels as Pascal VOC, COCO, YOLO, LabelMe's JSON or ",
              "CVAT for images");
}

}  // namespace sampan::detail
