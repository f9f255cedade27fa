// The bodies of vision/datasets/voc_xml.hpp.
#pragma once

#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/vision/datasets/voc_xml.hpp>
#include <sampan/vision/datasets/xml_file.hpp>

namespace sampan::detail {

inline double voc_coordinate(const XmlFile& xml, pugi::xml_node box, const char* name) {
  const pugi::xml_node element = xml.required(box, name);
  const std::string given = XmlFile::content_of(element);
  const bool has_comma = given.find(',') != std::string::npos;
  const std::optional<double> with_point = written_number(given, '.');
  // An empty text, since GCC 12 at -O1 takes a conditional std::nullopt for uninitialised.
  const std::optional<double> with_comma = written_number(has_comma ? given : std::string(), ',');
  if (with_point && with_comma) {
    xml.refuse(element, "<", name, "> is ", in_quotes(given), ", which can be ", *with_comma, " or ", *with_point,
               "; write it without a comma");
  }
  if ((!with_point && !with_comma) || given.find_first_of("%tTfF") != std::string::npos) {
    xml.refuse(element, "<", name, "> is ", in_quotes(given), "; expected a number of pixels");
  }
  return with_point ? *with_point : *with_comma;
}

inline bool is_voc_difficult(const XmlFile& xml, pugi::xml_node object) {
  const pugi::xml_node element = xml.child(object, "difficult");
  const std::string given = lowercased(XmlFile::content_of(element));
  if (given == "yes") return true;
  if (given == "no" || given == "unspecified" || is_missing_value(given)) return false;
  const std::optional<double> value = written_number(given, '.');
  if (value != 0 && value != 1) xml.refuse(element, "<difficult> is ", in_quotes(given), "; expected 0 or 1");
  return value == 1;
}

SAMPAN_BODY ImageLabels read_voc_xml(const std::filesystem::path& path) {
  const XmlFile xml(path, 16);
  const pugi::xml_node root = xml.root();
  if (!XmlFile::is_named(root, "annotation")) {
    xml.refuse(root, "its root is ", in_quotes(root.name()), ", but Pascal VOC's is <annotation>");
  }
  const auto side = [&](const char* name) {
    return declared_side(
        written_number(XmlFile::content_of(xml.child(xml.child(root, "size"), name)), '.').value_or(0));
  };
  ImageLabels labels{with_slashes(XmlFile::content_of(xml.child(root, "filename"))), side("width"), side("height")};
  for (const pugi::xml_node node : root.children()) {
    if (XmlFile::is_named(node, "objects")) {
      xml.refuse(node, "found <objects>; expected each <object> directly in <annotation>");
    }
    // Converters write an empty one for an image with nothing in it.
    if (!XmlFile::is_named(node, "object") || !node.first_child()) continue;
    const pugi::xml_node box = xml.required(node, "bndbox");
    const pugi::xml_node name = xml.required(node, "name");
    const auto edge = [&](const char* which) { return voc_coordinate(xml, box, which); };
    labels.objects.push_back({xml.class_name(name, "<name>", XmlFile::content_of(name)),
                              {edge("xmin"), edge("ymin"), edge("xmax"), edge("ymax")},
                              xml.place_of(name),
                              is_voc_difficult(xml, node)});
  }
  return labels;
}

}  // namespace sampan::detail
