// The bodies of vision/datasets/labelme_json.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <sampan/vision/datasets/labelme_json.hpp>

namespace sampan::detail {

class LabelMeFile {
 public:
  using Json = nlohmann::json;

  explicit LabelMeFile(const std::filesystem::path& path) : name_(display_name(path)) {
    // A file can hold its image, but as one value. It is the number of values that takes memory.
    constexpr std::ptrdiff_t most_values = 2'000'000;
    const std::string content = whole_text_of(path, 64);
    if (std::ranges::count_if(content, [](char mark) { return mark == ',' || mark == '[' || mark == '{'; }) >
        most_values) {
      fail<IoError>(name_, ": it has more than ", most_values, " values; expected the shapes of one image");
    }
    try {
      root_ = Json::parse(content, nullptr, true, /*ignore_comments=*/true);
    } catch (const Json::exception& error) {
      const std::string_view reason = error.what();
      fail<IoError>(name_, ": it is not valid JSON: ", printable(reason.substr(reason.find("] ") + 2)));
    }
  }

  ImageLabels labels() const {
    const Json& shapes = member(root_, "shapes");
    if (!shapes.is_array()) fail<IoError>(name_, ": it has no list of 'shapes'; expected LabelMe's JSON");
    const auto side = [&](const char* key) { return declared_side(number_in(member(root_, key)).value_or(0)); };
    ImageLabels labels{with_slashes(text_in(member(root_, "imagePath"))), side("imageWidth"), side("imageHeight")};
    labels.embeds_image = member(root_, "imageData").is_string();
    ShapeGroups groups;
    for (std::size_t at = 0; at < shapes.size(); ++at) {
      const Json& shape = shapes[at];
      const std::string place = text("shapes[", at, "]");
      const std::string name = tidy_class_name(text_in(member(shape, "label")));
      if (name.empty()) refuse(place, "it has no 'label'; expected the object's class");
      const std::string kind = lowercased(text_in(member(shape, "shape_type")));
      if (kind == "point" || kind == "points" || kind == "line" || kind == "linestrip" || name == "__ignore__") {
        ++labels.other_shapes;
        continue;
      }
      groups.add({name, box_of(kind, points_of(shape, place), place), place, member(shape, "difficult") == true},
                 kind == "rectangle" ? "" : text_in(member(shape, "group_id")), labels.objects);
    }
    return labels;
  }

 private:
  const Json& member(const Json& object, const char* key) const { return object.contains(key) ? object[key] : none_; }

  static std::string text_in(const Json& value) {
    if (value.is_number()) return value.dump();
    return value.is_string() ? std::string(trimmed(value.get_ref<const std::string&>())) : "";
  }

  static std::optional<double> number_in(const Json& value) {
    return value.is_number() ? value.get<double>() : plain_number(text_in(value));
  }

  template <class... Pieces>
  [[noreturn]] void refuse(const std::string& place, const Pieces&... pieces) const {
    fail<IoError>(name_, ": ", place, ": ", pieces...);
  }

  std::vector<double> points_of(const Json& shape, const std::string& place) const {
    std::vector<double> points;
    for (const Json& point : member(shape, "points")) {
      if (!point.is_array() || point.size() != 2 || !number_in(point[0]) || !number_in(point[1])) {
        refuse(place, "points[", points.size() / 2, "] is not two numbers; expected [x, y]");
      }
      points.insert(points.end(), {*number_in(point[0]), *number_in(point[1])});
    }
    if (points.size() < 4) refuse(place, "it has ", points.size() / 2, " 'points'; expected at least 2");
    return points;
  }

  vision::Box box_of(const std::string& kind, const std::vector<double>& points, const std::string& place) const {
    if (kind == "circle") {
      const double radius = std::hypot(points[2] - points[0], points[3] - points[1]);
      return {points[0] - radius, points[1] - radius, points[0] + radius, points[1] + radius};
    }
    // Early versions had only polygons, and did not say so.
    constexpr std::array<std::string_view, 7> outlines{
        "", "polygon", "rectangle", "mask", "rotation", "oriented_rectangle", "quadrilateral"};
    if (std::ranges::count(outlines, kind) == 0) {
      refuse(place, "the 'shape_type' ", in_quotes(kind), " is not known; expected rectangle, polygon, circle or mask");
    }
    return box_around(points);
  }

  std::string name_;
  Json root_;
  Json none_;
};

SAMPAN_BODY ImageLabels read_labelme_json(const std::filesystem::path& path) { return LabelMeFile(path).labels(); }

}  // namespace sampan::detail
