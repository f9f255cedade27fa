// The bodies of vision/datasets/cvat_xml.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/annotation_format.hpp>
#include <sampan/vision/datasets/cvat_xml.hpp>
#include <sampan/vision/datasets/xml_file.hpp>

namespace sampan::detail {

inline bool is_cvat_shape_without_box(std::string_view shape) {
  return shape == "tag" || shape == "points" || shape == "polyline" || shape == "skeleton" || shape == "cuboid";
}

inline vision::Box cvat_box(const XmlFile& xml, pugi::xml_node shape) {
  const std::string kind = lowercased(shape.name());
  const auto parsed = [&](const char* name, std::string_view given) {
    const std::optional<double> value = plain_number(trimmed(given));
    if (!value) xml.refuse(shape, "'", name, "' of <", kind, "> has ", in_quotes(given), "; expected a number");
    return *value;
  };
  const auto number = [&](const char* name) {
    if (!shape.attribute(name)) xml.refuse(shape, "<", kind, "> has no '", name, "'");
    return parsed(name, shape.attribute(name).value());
  };
  if (kind == "polygon") {
    std::vector<double> points;
    for (const std::string_view point : cells_of(shape.attribute("points").value(), ";")) {
      const std::vector<std::string_view> cells = cells_of(point, ",");
      if (cells.size() != 2) xml.refuse(shape, "<polygon> has the point ", in_quotes(point), "; expected x,y");
      for (const std::string_view cell : cells) points.push_back(parsed("points", cell));
    }
    if (points.empty()) xml.refuse(shape, "<polygon> has no 'points'");
    return box_around(points);
  }
  if (kind == "mask") {
    return {number("left"), number("top"), number("left") + number("width"), number("top") + number("height")};
  }
  if (kind != "box" && kind != "ellipse") {
    xml.refuse(shape, "<", printable(kind),
               "> is no shape that is known; expected <box>, <polygon>, <ellipse> or <mask>");
  }
  // A box or an ellipse is turned about its centre, by degrees.
  const double angle = shape.attribute("rotation") ? std::fmod(number("rotation"), 360) * std::numbers::pi / 180 : 0;
  const double cosine = std::abs(std::cos(angle));
  const double sine = std::abs(std::sin(angle));
  const auto around = [](double x, double y, double across, double down) {
    return vision::Box{x - across, y - down, x + across, y + down};
  };
  if (kind == "ellipse") {
    const double a = number("rx");
    const double b = number("ry");
    return around(number("cx"), number("cy"), std::hypot(a * cosine, b * sine), std::hypot(a * sine, b * cosine));
  }
  const vision::Box box{number("xtl"), number("ytl"), number("xbr"), number("ybr")};
  if (angle == 0) return box;
  const double a = std::abs(box.width()) / 2;
  const double b = std::abs(box.height()) / 2;
  return around((box.xmin + box.xmax) / 2, (box.ymin + box.ymax) / 2, a * cosine + b * sine, a * sine + b * cosine);
}

inline ImageLabels cvat_labels(const XmlFile& xml, pugi::xml_node image) {
  const auto side = [&](const char* name) { return declared_side(image.attribute(name).as_double()); };
  ImageLabels labels{with_slashes(std::string(trimmed(image.attribute("name").value()))), side("width"),
                     side("height")};
  if (labels.image.empty()) xml.refuse(image, "<image> has no 'name'");
  ShapeGroups groups;
  for (const pugi::xml_node shape : image.children()) {
    if (shape.type() != pugi::node_element || shape.attribute("outside").as_bool()) continue;
    const std::string kind = lowercased(shape.name());
    if (is_cvat_shape_without_box(kind)) {
      ++labels.other_shapes;
      continue;
    }
    const vision::Box box = cvat_box(xml, shape);
    const bool is_part = kind != "box" && shape.attribute("group_id").as_llong() != 0;
    groups.add({xml.class_name(shape, "'label'", shape.attribute("label").value()), box, xml.place_of(shape)},
               is_part ? shape.attribute("group_id").value() : "", labels.objects);
  }
  return labels;
}

SAMPAN_BODY CvatFile read_cvat_xml(const std::filesystem::path& path) {
  const XmlFile xml(path, 256);
  const pugi::xml_node root = xml.root();
  if (!XmlFile::is_named(root, "annotations")) {
    xml.refuse(root, "its root is ", in_quotes(root.name()), ", but CVAT's is <annotations>");
  }
  CvatFile file;
  // The labels are those of a task, a job or a project.
  for (const pugi::xml_node owner : xml.child(root, "meta").children()) {
    for (const pugi::xml_node label : xml.child(owner, "labels").children("label")) {
      if (is_cvat_shape_without_box(XmlFile::content_of(xml.child(label, "type")))) continue;
      file.classes.push_back(xml.class_name(label, "<name>", XmlFile::content_of(xml.required(label, "name"))));
    }
  }
  for (const pugi::xml_node node : root.children()) {
    if (XmlFile::is_named(node, "track")) xml.refuse(node, unread_format_reason("CVAT's XML for video"));
    if (!XmlFile::is_named(node, "image")) continue;
    CvatImage& image = file.images.emplace_back();
    image.subset = trimmed(node.attribute("subset").value());
    try {
      image.labels = cvat_labels(xml, node);
    } catch (const IoError& error) {
      image.fault = error.what();
    }
  }
  if (file.images.empty()) xml.refuse(root, "<annotations> has no <image>; expected the format 'CVAT for images'");
  return file;
}

}  // namespace sampan::detail
