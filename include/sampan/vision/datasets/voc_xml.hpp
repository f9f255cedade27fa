// One Pascal VOC annotation file.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <pugixml.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <sampan/vision/detection/box.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail {

struct VocObject {
  std::string name;
  vision::Box box;
  bool difficult = false;
  Index line = 0;
};

/// Reading one throws IoError, with the line.
class VocXml {
 public:
  static constexpr std::size_t largest_file = std::size_t{16} << 20;
  static constexpr int deepest = 64;

  explicit VocXml(const std::filesystem::path& path);

  bool is_annotation() const { return is_named(root_, "annotation"); }

  /// Without its folders. Empty if it is not given.
  std::string image_name() const;

  /// "width" or "height" of `size`. Zero if it is absent or makes no sense, as it often does.
  Index declared(const char* side) const;

  /// Only the root's own children, which leaves out the parts of a person.
  std::vector<VocObject> objects() const;

 private:
  struct DepthLimit : pugi::xml_tree_walker {
    bool for_each(pugi::xml_node& /*node*/) override { return depth() <= deepest; }
  };

  static bool is_named(pugi::xml_node node, std::string_view wanted);

  /// A comment or a CDATA section can cut it into pieces.
  static std::string content_of(pugi::xml_node element);

  Index line_at(std::ptrdiff_t offset) const;

  template <class... Pieces>
  [[noreturn]] void refuse(pugi::xml_node node, const Pieces&... pieces) const {
    lines_.refuse_at(line_at(node.offset_debug()), pieces...);
  }

  pugi::xml_node child(pugi::xml_node parent, const char* name) const;
  pugi::xml_node required(pugi::xml_node parent, const char* name) const;
  std::string class_name(pugi::xml_node element) const;
  double coordinate(pugi::xml_node box, const char* name) const;
  bool flag(pugi::xml_node element) const;

  io::LineReader lines_;
  std::vector<std::ptrdiff_t> line_starts_;
  pugi::xml_document document_;
  pugi::xml_node root_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/voc_xml.ipp>
#endif
