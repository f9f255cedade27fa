// The bodies of vision/datasets/image_labels.hpp.
#pragma once

#include <algorithm>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/vision/datasets/image_labels.hpp>

namespace sampan::detail {

SAMPAN_BODY void ShapeGroups::add(NamedBox shape, const std::string& group, std::vector<NamedBox>& objects) {
  if (!group.empty()) {
    if (const auto [first, is_new] = places_.try_emplace({shape.name, group}, objects.size()); !is_new) {
      vision::Box& box = objects[first->second].box;
      const vision::Box& part = shape.box;
      box = box_around(std::array{box.xmin, box.ymin, box.xmax, box.ymax, part.xmin, part.ymin, part.xmax, part.ymax});
      return;
    }
  }
  objects.push_back(std::move(shape));
}

SAMPAN_BODY vision::Box box_around(std::span<const double> coordinates) {
  vision::Box box{coordinates[0], coordinates[1], coordinates[0], coordinates[1]};
  for (std::size_t at = 2; at + 1 < coordinates.size(); at += 2) {
    const double x = coordinates[at];
    const double y = coordinates[at + 1];
    box = {std::min(box.xmin, x), std::min(box.ymin, y), std::max(box.xmax, x), std::max(box.ymax, y)};
  }
  return box;
}

SAMPAN_BODY Index declared_side(double given) { return given >= 1 && given < 1e9 ? static_cast<Index>(given) : 0; }

SAMPAN_BODY std::optional<double> plain_number(std::string_view given) {
  if (given.find_first_not_of("0123456789+-.eE") != std::string_view::npos) return {};
  return written_number(given, '.');
}

SAMPAN_BODY std::vector<std::string_view> cells_of(std::string_view line, std::string_view separators) {
  std::vector<std::string_view> cells;
  for (std::size_t start = 0; start < line.size();) {
    const std::size_t end = std::min(line.find_first_of(separators, start), line.size());
    if (const std::string_view cell = trimmed(line.substr(start, end - start)); !cell.empty()) cells.push_back(cell);
    start = end + 1;
  }
  return cells;
}

SAMPAN_BODY std::string with_slashes(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path;
}

SAMPAN_BODY std::string whole_text_of(const std::filesystem::path& file, std::size_t mebibytes) {
  io::LineReader lines(file);
  std::string content;
  while (const std::optional<std::string_view> line = lines.next()) {
    if (content.size() + line->size() > mebibytes << 20) {
      lines.refuse_file("such a file cannot be larger than ", mebibytes, " MiB");
    }
    content.append(*line).append("\n");
  }
  return content;
}

}  // namespace sampan::detail
