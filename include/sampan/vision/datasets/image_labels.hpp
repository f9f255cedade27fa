// What a labelling tool wrote about one image, and what the parsers of such files share.
#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <sampan/vision/detection/box.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

struct NamedBox {
  std::string name;
  vision::Box box;
  std::string place;  ///< in the file, such as "line 3"
  bool difficult = false;
};

struct ImageLabels {
  std::string image{};  ///< as it is written, but with slashes; empty if it is not given
  Index width = 0;      ///< zero if it is not given
  Index height = 0;
  std::vector<NamedBox> objects{};
  Index other_shapes = 0;  ///< points, lines and the like, which have no box
  bool embeds_image = false;
};

/// Makes one object of the outlines that have the same class and group, as the parts of a half-hidden thing do.
class ShapeGroups {
 public:
  /// A shape with an empty `group` stays alone.
  void add(NamedBox shape, const std::string& group, std::vector<NamedBox>& objects);

 private:
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
};

/// The box around points, given as x, y, x, y and so on. There must be one.
vision::Box box_around(std::span<const double> coordinates);

/// An image's width or height. Zero if it makes no sense, as it often does.
Index declared_side(double given);

/// A finite number with a decimal point, and nothing that only a spreadsheet would write.
std::optional<double> plain_number(std::string_view given);

/// The pieces between any of the separators, trimmed, without the empty ones.
std::vector<std::string_view> cells_of(std::string_view line, std::string_view separators);

std::string with_slashes(std::string path);

/// Throws IoError if it is larger than `mebibytes`.
std::string whole_text_of(const std::filesystem::path& file, std::size_t mebibytes);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/image_labels.ipp>
#endif
