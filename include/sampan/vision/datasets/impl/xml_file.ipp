// The bodies of vision/datasets/xml_file.hpp.
#pragma once

#include <algorithm>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <sampan/vision/datasets/xml_file.hpp>

namespace sampan::detail {

SAMPAN_BODY XmlFile::XmlFile(const std::filesystem::path& path, std::size_t most_mebibytes) : source_(path) {
  if (source_.size() > most_mebibytes << 20)
    source_.refuse("such a file cannot be larger than ", most_mebibytes, " MiB");
  const std::string bytes = source_.read_text(0, source_.size());
  if (trimmed(bytes).empty()) source_.refuse("the file is empty; expected XML");
  if (std::ranges::count_if(bytes, [](char byte) { return byte == '<' || byte == '=' || byte == '\n'; }) > most_nodes) {
    source_.refuse("it has more than ", most_nodes, " tags, attributes and lines; export it in parts");
  }
  const pugi::xml_parse_result result = document_.load_buffer(bytes.data(), bytes.size());
  find_lines(bytes, result.encoding);
  if (!result) source_.refuse(place_at(result.offset), ": it is not well-formed XML: ", result.description());
  struct DepthLimit : pugi::xml_tree_walker {
    bool for_each(pugi::xml_node& /*node*/) override { return depth() <= deepest; }
  };
  if (DepthLimit limit; !document_.traverse(limit)) source_.refuse("it is nested more than ", deepest, " deep");
  if (const pugi::xml_node second = root().next_sibling(root().name())) {
    refuse(second, "a second <", printable(second.name()), "> starts here; expected one in a file");
  }
}

/// pugixml's offsets count the bytes of the text in UTF-8, whatever the file's encoding.
SAMPAN_BODY void XmlFile::find_lines(std::string_view bytes, pugi::xml_encoding encoding) {
  const std::size_t high = encoding == pugi::encoding_utf16_le ? 1 : 0;
  const std::size_t width = high == 1 || encoding == pugi::encoding_utf16_be ? 2 : 1;
  const auto byte = [&](std::size_t at) -> unsigned { return static_cast<unsigned char>(bytes[at]); };
  std::ptrdiff_t offset = 0;
  unsigned last = 0;
  for (std::size_t at = 0; at + width <= bytes.size() && std::ssize(line_starts_) <= most_nodes; at += width) {
    const unsigned unit = width == 1 ? byte(at) : byte(at + high) << 8 | byte(at + 1 - high);
    const bool is_surrogate = unit >> 11 == 0x1b;
    offset += unit < 0x80 || encoding == pugi::encoding_utf8 ? 1 : unit < 0x800 || is_surrogate ? 2 : 3;
    if (unit == '\r' || (unit == '\n' && last != '\r')) line_starts_.push_back(offset);
    last = unit;
  }
}

SAMPAN_BODY std::string XmlFile::place_at(std::ptrdiff_t offset) const {
  return text("line ", std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin());
}

SAMPAN_BODY bool XmlFile::is_named(pugi::xml_node node, std::string_view wanted) {
  const std::string_view name = node.name();
  return lowercased(name.substr(name.find(':') + 1)) == wanted;
}

SAMPAN_BODY std::string XmlFile::content_of(pugi::xml_node element) {
  std::string content;
  for (const pugi::xml_node piece : element.children()) content += piece.value();
  return std::string(trimmed(content));
}

SAMPAN_BODY pugi::xml_node XmlFile::child(pugi::xml_node parent, const char* name) const {
  pugi::xml_node found;
  for (const pugi::xml_node node : parent.children()) {
    if (!is_named(node, name)) continue;
    if (found) refuse(node, "<", printable(parent.name()), "> has a second <", name, ">; expected one");
    found = node;
  }
  return found;
}

SAMPAN_BODY pugi::xml_node XmlFile::required(pugi::xml_node parent, const char* name) const {
  const pugi::xml_node found = child(parent, name);
  if (!found) refuse(parent, "<", printable(parent.name()), "> has no <", name, ">");
  return found;
}

SAMPAN_BODY std::string XmlFile::class_name(pugi::xml_node node, std::string_view what, std::string_view given) const {
  std::string name = tidy_class_name(given);
  if (name.empty()) refuse(node, what, " is empty; expected the object's class");
  if (!is_utf8(name)) refuse(node, "the name ", in_quotes(name), " is not UTF-8; save the file as UTF-8");
  return name;
}

}  // namespace sampan::detail
