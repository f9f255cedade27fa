// The names of a detector's classes, with the background first.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <sampan/io/files/json_config.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::vision {

/// Reads one name a line, or CVAT's labelmap.txt. The background comes first, and is added if the file lacks it.
std::vector<std::string> read_class_list(const std::filesystem::path& path);

}  // namespace sampan::vision

namespace sampan::detail {

/// Each run of spaces of any kind becomes one plain space, so that names which look the same are the same.
std::string tidy_class_name(std::string_view given);

bool is_background_name(std::string_view name);

/// Moves the background to the front, or adds it there. False if it was there already.
bool put_background_first(std::vector<std::string>& names);

/// Up to ten of them, for a message.
std::string quoted_names(const std::vector<std::string>& names);

/// In the file's order. A line of CVAT's labelmap.txt is `name:colour:parts:actions`.
std::vector<std::string> class_names_in(const std::filesystem::path& path);

/// Finds labels by name.
class ClassLabels {
 public:
  /// `origin` says in messages where the names are from.
  ClassLabels(std::vector<std::string> names, std::string origin);

  const std::vector<std::string>& names() const { return names_; }

  std::optional<Index> find(const std::string& name) const;

  /// `place` is the file, and the line if it is known.
  [[noreturn]] void refuse_unknown(const std::string& place, const std::string& name) const;

 private:
  std::vector<std::string> names_;
  std::string origin_;
  std::map<std::string, Index> labels_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/class_list.ipp>
#endif
