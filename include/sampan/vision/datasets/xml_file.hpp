// An XML file whose complaints name the line.
#pragma once

#include <cstddef>
#include <filesystem>
#include <pugixml.hpp>
#include <sampan/io/files/byte_source.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail {

/// In UTF-8, in UTF-16, or in Latin-1 if it declares that. Reading one throws IoError.
class XmlFile {
 public:
  static constexpr int deepest = 64;
  static constexpr std::ptrdiff_t most_nodes = 16'000'000;  ///< tags and attributes, each of which takes memory

  XmlFile(const std::filesystem::path& path, std::size_t most_mebibytes);

  pugi::xml_node root() const { return document_.document_element(); }

  /// In any case and any namespace.
  static bool is_named(pugi::xml_node node, std::string_view wanted);

  /// A comment or a CDATA section can cut it into pieces.
  static std::string content_of(pugi::xml_node element);

  /// Such as "line 3".
  std::string place_of(pugi::xml_node node) const { return place_at(node.offset_debug()); }

  template <class... Pieces>
  [[noreturn]] void refuse(pugi::xml_node node, const Pieces&... pieces) const {
    source_.refuse(place_of(node), ": ", pieces...);
  }

  /// The only one of that name, if any.
  pugi::xml_node child(pugi::xml_node parent, const char* name) const;
  pugi::xml_node required(pugi::xml_node parent, const char* name) const;

  /// Tidied. `what` says in a message where `given` is from.
  std::string class_name(pugi::xml_node node, std::string_view what, std::string_view given) const;

 private:
  void find_lines(std::string_view bytes, pugi::xml_encoding encoding);
  std::string place_at(std::ptrdiff_t offset) const;

  ByteSource source_;
  std::vector<std::ptrdiff_t> line_starts_{0};
  pugi::xml_document document_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/xml_file.ipp>
#endif
