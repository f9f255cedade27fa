// The bodies of vision/datasets/yolo_labels.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/yolo_labels.hpp>

namespace sampan::detail {

/// Whether a box is followed by keypoints that each end with a visibility of 0, 1 or 2. The corners of a polygon can
/// be 0 or 1 too, so an even number of values needs a 2.
inline bool ends_with_keypoints(std::span<const double> values) {
  if (values.size() < 7 || (values.size() - 4) % 3 != 0) return false;
  bool is_certain = values.size() % 2 == 1;
  for (std::size_t at = 6; at < values.size(); at += 3) {
    if (values[at] != 0 && values[at] != 1 && values[at] != 2) return false;
    is_certain = is_certain || values[at] == 2;
  }
  return is_certain;
}

inline NamedBox yolo_object(const io::LineReader& lines, std::string_view line, bool has_keypoints) {
  const auto refuse = [&](const auto&... pieces) { lines.refuse_at(lines.number(), pieces...); };
  // Where spaces part the values, a comma within one is a decimal comma.
  std::vector<std::string_view> cells = cells_of(line, " \t;");
  if (cells.size() == 1) cells = cells_of(line, ",");
  std::vector<double> values;
  for (const std::string_view cell : cells) {
    std::string given(cell.substr(0, cell.find_last_not_of(',') + 1));
    std::ranges::replace(given, ',', '.');
    const std::optional<double> value = plain_number(given);
    if (!value) refuse(in_quotes(cell), " is no number; expected a class's number, then x, y, width and height");
    values.push_back(*value);
  }
  if (values.size() < 5) {
    refuse("it has ", values.size(), " values; expected a class's number, then x, y, width and height");
  }
  const double number = values.front();
  if (number < 0 || number > 1e6 || number != std::floor(number)) {
    refuse("the class is ", in_quotes(cells.front()), "; expected a whole number from 0");
  }
  std::span<const double> shape = std::span(values).subspan(1);
  if (has_keypoints || ends_with_keypoints(shape)) shape = shape.first(4);
  if (shape.size() % 2 == 1) {
    // CVAT can add the number of a track.
    if (cells.back().find_first_not_of("0123456789") != std::string_view::npos) {
      refuse("it has ", values.size(), " values, as a prediction with its score has; expected a class's number, then ",
             "x, y, width and height, or the corners of a polygon");
    }
    shape = shape.first(shape.size() - 1);
  }
  for (const double value : shape) {
    // A box may reach past the edge, but not so far.
    if (std::abs(value) > 2) {
      refuse("it has the coordinate ", value, ", but YOLO's are fractions from 0 to 1; divide pixels by the image's ",
             "width and height");
    }
  }
  const vision::Box box = shape.size() > 4 ? box_around(shape)
                                           : vision::Box{shape[0] - shape[2] / 2, shape[1] - shape[3] / 2,
                                                         shape[0] + shape[2] / 2, shape[1] + shape[3] / 2};
  return {text(static_cast<Index>(number)), box, text("line ", lines.number())};
}

SAMPAN_BODY ImageLabels read_yolo_labels(const std::filesystem::path& path, bool has_keypoints) {
  constexpr std::size_t longest_line = std::size_t{1} << 20;
  constexpr Index most_lines = 100'000;
  io::LineReader lines(path);
  ImageLabels labels;
  while (const std::optional<std::string_view> raw = lines.next()) {
    if (raw->size() > longest_line) lines.refuse_at(lines.number(), "the line is longer than 1 MiB");
    if (lines.number() > most_lines)
      lines.refuse_file("it has more than ", most_lines, " lines; expected one image's boxes");
    const std::string_view line = trimmed(raw->substr(0, raw->find('#')));
    if (!line.empty()) labels.objects.push_back(yolo_object(lines, line, has_keypoints));
  }
  return labels;
}

}  // namespace sampan::detail
