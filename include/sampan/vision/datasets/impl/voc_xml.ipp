// The bodies of vision/datasets/voc_xml.hpp.
#pragma once

#include <sampan/vision/datasets/voc_xml.hpp>

namespace sampan::detail {

SAMPAN_BODY VocXml::VocXml(const std::filesystem::path& path) : lines_(path) {
  std::string content;
  while (const std::optional<std::string_view> line = lines_.next()) {
    line_starts_.push_back(static_cast<std::ptrdiff_t>(content.size()));
    content.append(*line).append("\n");
    if (content.size() > largest_file) {
      lines_.refuse_file("an annotation cannot be larger than ", largest_file >> 20, " MiB");
    }
  }
  if (trimmed(content).empty()) lines_.refuse_file("the file is empty; expected an <annotation>");
  // Editors change the encoding and leave the declaration, so that counts only where the bytes are not UTF-8.
  const pugi::xml_parse_result result =
      document_.load_buffer(content.data(), content.size(), pugi::parse_default,
                            is_utf8(content) ? pugi::encoding_utf8 : pugi::encoding_auto);
  if (!result) lines_.refuse_at(line_at(result.offset), "it is not well-formed XML: ", result.description());
  if (DepthLimit limit; !document_.traverse(limit)) lines_.refuse_file("it is nested more than ", deepest, " deep");
  root_ = document_.document_element();
}

SAMPAN_BODY std::string VocXml::image_name() const {
  const std::string given = content_of(child(root_, "filename"));
  return given.substr(given.find_last_of("/\\") + 1);
}

SAMPAN_BODY Index VocXml::declared(const char* side) const {
  const double value = written_number(content_of(child(child(root_, "size"), side)), '.').value_or(0);
  return value >= 1 && value < 1e9 ? static_cast<Index>(value) : 0;
}

SAMPAN_BODY std::vector<VocObject> VocXml::objects() const {
  if (!is_annotation()) refuse(root_, "its root is ", in_quotes(root_.name()), ", but Pascal VOC's is <annotation>");
  if (const pugi::xml_node second = root_.next_sibling(root_.name())) {
    refuse(second, "a second <annotation> starts here; expected one file for each image");
  }
  std::vector<VocObject> all;
  for (const pugi::xml_node node : root_.children()) {
    if (is_named(node, "objects")) refuse(node, "found <objects>; expected each <object> directly in <annotation>");
    // Converters write an empty one for an image with nothing in it.
    if (!is_named(node, "object") || !node.first_child()) continue;
    const pugi::xml_node box = required(node, "bndbox");
    all.push_back({class_name(required(node, "name")),
                   {coordinate(box, "xmin"), coordinate(box, "ymin"), coordinate(box, "xmax"), coordinate(box, "ymax")},
                   flag(child(node, "difficult")),
                   line_at(child(node, "name").offset_debug())});
  }
  return all;
}

SAMPAN_BODY bool VocXml::is_named(pugi::xml_node node, std::string_view wanted) {
  const std::string_view name = node.name();
  return lowercased(name.substr(name.find(':') + 1)) == wanted;
}

SAMPAN_BODY std::string VocXml::content_of(pugi::xml_node element) {
  std::string content;
  for (const pugi::xml_node piece : element.children()) content += piece.value();
  return std::string(trimmed(content));
}

SAMPAN_BODY Index VocXml::line_at(std::ptrdiff_t offset) const {
  return std::upper_bound(line_starts_.begin(), line_starts_.end(), offset) - line_starts_.begin();
}

SAMPAN_BODY pugi::xml_node VocXml::child(pugi::xml_node parent, const char* name) const {
  pugi::xml_node found;
  for (const pugi::xml_node node : parent.children()) {
    if (!is_named(node, name)) continue;
    if (found) refuse(node, "<", printable(parent.name()), "> has a second <", name, ">; expected one");
    found = node;
  }
  return found;
}

SAMPAN_BODY pugi::xml_node VocXml::required(pugi::xml_node parent, const char* name) const {
  const pugi::xml_node found = child(parent, name);
  if (!found) refuse(parent, "<", printable(parent.name()), "> has no <", name, ">");
  return found;
}

SAMPAN_BODY std::string VocXml::class_name(pugi::xml_node element) const {
  std::string name = tidy_class_name(content_of(element));
  if (name.empty()) refuse(element, "<name> is empty; expected the object's class");
  if (!is_utf8(name)) refuse(element, "the name ", in_quotes(name), " is not UTF-8; save the file as UTF-8");
  return name;
}

SAMPAN_BODY double VocXml::coordinate(pugi::xml_node box, const char* name) const {
  const pugi::xml_node element = required(box, name);
  const std::string given = content_of(element);
  const bool has_comma = given.find(',') != std::string::npos;
  const std::optional<double> with_point = written_number(given, '.');
  // An empty text, since GCC 12 at -O1 takes a conditional std::nullopt for uninitialised.
  const std::optional<double> with_comma = written_number(has_comma ? given : std::string(), ',');
  if (with_point && with_comma) {
    refuse(element, "<", name, "> is ", in_quotes(given), ", which can be ", *with_comma, " or ", *with_point,
           "; write it without a comma");
  }
  if ((!with_point && !with_comma) || given.find_first_of("%tTfF") != std::string::npos) {
    refuse(element, "<", name, "> is ", in_quotes(given), "; expected a number of pixels");
  }
  return with_point ? *with_point : *with_comma;
}

SAMPAN_BODY bool VocXml::flag(pugi::xml_node element) const {
  const std::string given = lowercased(content_of(element));
  if (given == "yes") return true;
  if (given == "no" || given == "unspecified" || is_missing_value(given)) return false;
  const std::optional<double> value = written_number(given, '.');
  if (value != 0 && value != 1) refuse(element, "<difficult> is ", in_quotes(given), "; expected 0 or 1");
  return value == 1;
}

}  // namespace sampan::detail
