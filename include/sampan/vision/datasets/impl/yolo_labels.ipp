// The bodies of vision/datasets/yolo_labels.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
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

struct YoloLine {
  Index label = 0;
  std::vector<double> shape;  ///< all that follows the class
  bool ends_with_digits = false;
};

inline YoloLine parse_yolo_line(const io::LineReader& lines, std::string_view line) {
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
  return {static_cast<Index>(number),
          {values.begin() + 1, values.end()},
          cells.back().find_first_not_of("0123456789") == std::string_view::npos};
}

inline std::optional<YoloLine> next_yolo_line(io::LineReader& lines) {
  constexpr std::size_t longest_line = std::size_t{1} << 20;
  constexpr Index most_lines = 100'000;
  while (const std::optional<std::string_view> raw = lines.next()) {
    if (raw->size() > longest_line) lines.refuse_at(lines.number(), "the line is longer than 1 MiB");
    if (lines.number() > most_lines)
      lines.refuse_file("it has more than ", most_lines, " lines; expected one image's boxes");
    const std::string_view line = trimmed(raw->substr(0, raw->find('#')));
    if (line.find_first_not_of(" \t,;") != std::string_view::npos) return parse_yolo_line(lines, line);
  }
  return {};
}

inline NamedBox yolo_object(const io::LineReader& lines, const YoloLine& line, bool has_keypoints) {
  const auto refuse = [&](const auto&... pieces) { lines.refuse_at(lines.number(), pieces...); };
  std::span<const double> shape = line.shape;
  if (has_keypoints || ends_with_keypoints(shape)) shape = shape.first(4);
  if (shape.size() % 2 == 1) {
    // CVAT can add the number of a track.
    if (!line.ends_with_digits) {
      refuse("it has ", shape.size() + 1,
             " values, as a prediction with its score has; expected a class's number, then ",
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
  return {text(line.label), box, text("line ", lines.number())};
}

SAMPAN_BODY ImageLabels read_yolo_labels(const std::filesystem::path& path, bool has_keypoints) {
  io::LineReader lines(path);
  ImageLabels labels;
  while (const std::optional<YoloLine> line = next_yolo_line(lines)) {
    labels.objects.push_back(yolo_object(lines, *line, has_keypoints));
  }
  return labels;
}

inline bool starts_with_box_in_image(std::span<const double> shape) {
  return std::max(std::abs(shape[0] - 0.5) + shape[2] / 2, std::abs(shape[1] - 0.5) + shape[3] / 2) <= 0.55;
}

/// Whether it can be a box in the image, and then keypoints of `width` values that lie mostly in or near the box.
inline bool fits_pose(std::span<const double> shape, std::size_t width) {
  if ((shape.size() - 4) % width != 0 || !starts_with_box_in_image(shape)) return false;
  Index inside = 0;
  Index outside = 0;
  for (std::size_t at = 4; at < shape.size(); at += width) {
    if (width == 3 && shape[at + 2] != 0 && shape[at + 2] != 1 && shape[at + 2] != 2) return false;
    if (shape[at] <= 0 && shape[at + 1] <= 0) continue;  // not labelled
    const auto is_near = [&](std::size_t axis) {
      return std::abs(shape[at + axis] - shape[axis]) <= 0.6 * shape[axis + 2];
    };
    ++(is_near(0) && is_near(1) ? inside : outside);
  }
  return inside >= 3 * outside;
}

/// Whether the outline through these points turns both left and right, as that of a turned box never does.
inline bool turns_both_ways(std::span<const double> points) {
  bool left = false;
  bool right = false;
  for (std::size_t at = 0; at < points.size(); at += 2) {
    const auto step = [&](std::size_t from) {
      return points[(at + from + 2) % points.size()] - points[(at + from) % points.size()];
    };
    const double turn = step(0) * step(3) - step(1) * step(2);
    left = left || turn > 1e-6;
    right = right || turn < -1e-6;
  }
  return left && right;
}

/// Those of the first lines, if each has the same number of values, as those of boxes and of poses do. Or else none.
inline std::vector<std::vector<double>> alike_yolo_shapes(const std::vector<std::filesystem::path>& files) {
  constexpr std::size_t most_shapes = 200;
  constexpr std::size_t most_values = 3000;
  std::vector<std::vector<double>> shapes;
  for (const std::filesystem::path& file : files) {
    try {
      io::LineReader lines(file);
      while (std::optional<YoloLine> line = next_yolo_line(lines)) {
        const std::size_t size = line->shape.size();
        if (size > most_values || (!shapes.empty() && size != shapes.front().size())) return {};
        shapes.push_back(std::move(line->shape));
        if (shapes.size() == most_shapes) return shapes;
      }
    } catch (const IoError&) {
      continue;  // It is reported when its own split is read.
    }
  }
  return shapes;
}

SAMPAN_BODY void require_centred_yolo_boxes(const std::vector<std::filesystem::path>& files) {
  const std::vector<std::vector<double>> shapes = alike_yolo_shapes(files);
  const auto can_be_corners = [](const std::vector<double>& shape) {
    return shape.size() == 4 && shape[0] < shape[2] && shape[1] < shape[3] && std::max(shape[2], shape[3]) <= 1;
  };
  const auto past_edge = std::ranges::count_if(shapes, std::not_fn(starts_with_box_in_image));
  if (past_edge < 5 || 4 * past_edge < std::ssize(shapes) || !std::ranges::all_of(shapes, can_be_corners)) return;
  fail<IoError>(display_name(files.front().parent_path()), ": its lines look like two corners, since as YOLO's boxes ",
                past_edge, " of the first ", shapes.size(),
                " reach far past the edge; convert them to the centre's x and y, ", "the width and the height");
}

SAMPAN_BODY bool yolo_files_have_keypoints(const std::vector<std::filesystem::path>& files) {
  const std::vector<std::vector<double>> shapes = alike_yolo_shapes(files);
  if (shapes.empty() || shapes.front().size() < 6) return false;
  const auto mostly_fit = [&](std::size_t width) {
    const auto fits = [&](const std::vector<double>& shape) { return fits_pose(shape, width); };
    return 5 * std::ranges::count_if(shapes, fits) >= 4 * std::ssize(shapes);
  };
  if (mostly_fit(3)) return true;
  if (!mostly_fit(2)) return false;
  // Turned boxes near the image's middle fit too. A triangle is always convex, so its turns tell nothing.
  const std::size_t keypoints = (shapes.front().size() - 4) / 2;
  if (keypoints > 1 && 5 * std::ranges::count_if(shapes, turns_both_ways) < std::ssize(shapes)) return false;
  fail<IoError>(display_name(files.front().parent_path()), ": its lines can be polygons, but look like boxes with ",
                keypoints, " keypoints each; say which in data.yaml, with the line 'kpt_shape: [", keypoints,
                ", 2]' or 'task: segment'");
}

}  // namespace sampan::detail
