// The bodies of vision/datasets/yolo_config.hpp.
#pragma once

#include <algorithm>
#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <sampan/vision/datasets/image_labels.hpp>
#include <sampan/vision/datasets/split_folders.hpp>
#include <sampan/vision/datasets/yolo_config.hpp>
#include <sampan/vision/image_files.hpp>
#include <tuple>

#if defined(SAMPAN_WITH_YAML)
#include <yaml-cpp/yaml.h>
#endif

namespace sampan::detail {

/// The path, with its parts in the letter case that they have on the disk. Windows and macOS take any.
inline std::filesystem::path in_stored_case(const std::filesystem::path& path) {
  std::filesystem::path stored;
  for (const std::filesystem::path& part : path) {
    std::error_code error;
    std::filesystem::path name = part;
    if (!exists(stored / part, error)) {
      for (std::filesystem::directory_iterator entry(stored / ".", error), end; !error && entry != end;
           entry.increment(error)) {
        if (lowercased(entry->path().filename().native()) == lowercased(part.native())) name = entry->path().filename();
      }
    }
    stored /= name;
  }
  return stored;
}

SAMPAN_BODY std::optional<std::filesystem::path> YoloConfig::locate(const std::string& entry) const {
  using Path = std::filesystem::path;
  const Path beside = file.parent_path();
  const Path whole = (Path(base) / entry).lexically_normal();
  const bool leads_out = whole.is_absolute() || whole.native().starts_with("..");
  // Roboflow writes ../train/images for the folder beside the file.
  std::string_view own = entry;
  while (own.starts_with("../")) own.remove_prefix(3);
  std::vector<Path> places{beside / whole, beside / own};
  if (leads_out) std::swap(places[0], places[1]);
  // Then ever shorter ends of the path; but "images" alone does not stand in for "test/images".
  const std::string& written = whole.native();
  const std::vector<std::string_view> parts = cells_of(written, "/");
  for (std::size_t first = 1; first < parts.size(); ++first) {
    if (first + 2 >= parts.size() && is_split_name(parts[first - 1]) && !is_split_name(parts.back())) break;
    places.push_back(beside / written.substr(static_cast<std::size_t>(parts[first].data() - written.data())));
  }
  std::ranges::transform(places, places.begin(), in_stored_case);
  std::error_code ignored;
  const auto found = std::ranges::find_if(places, [&](const Path& place) { return exists(place, ignored); });
  if (found == places.end()) return {};
  return (*found / "").lexically_normal().parent_path();
}

#if defined(SAMPAN_WITH_YAML)

class YoloYaml {
 public:
  explicit YoloYaml(const std::filesystem::path& path) : config_{path} {}

  YoloConfig read() && {
    try {
      const YAML::Node root = YAML::Load(whole_text_of(config_.file, 1));
      if (!root.IsMap()) fail<IoError>(display_name(config_.file), ": expected keys such as 'train' and 'names'");
      for (const auto& item : root) take(lowercased(trimmed(item.first.Scalar())), item.first, item.second);
    } catch (const YAML::Exception& error) {
      refuse(error.mark, "it is not valid YAML: ", printable(error.msg));
    }
    if (count_ && !config_.names.empty() && *count_ != std::ssize(config_.names)) {
      fail<IoError>(display_name(config_.file), ": 'nc' is ", *count_, ", but 'names' has ", config_.names.size(),
                    "; correct one of them");
    }
    return std::move(config_);
  }

 private:
  template <class... Pieces>
  [[noreturn]] void refuse(const YAML::Mark& mark, const Pieces&... pieces) const {
    fail<IoError>(display_name(config_.file), ": line ", mark.line + 1, ": ", pieces...);
  }

  /// Aliases could repeat a long text very often.
  std::string scalar(const YAML::Node& node, const YAML::Node& key, const char* wanted) {
    if (!node.IsScalar() || trimmed(node.Scalar()).empty() || !is_utf8(node.Scalar())) {
      refuse(key.Mark(), in_quotes(key.Scalar()), " must be ", wanted);
    }
    taken_ += node.Scalar().size();
    if (taken_ > std::size_t{1} << 20) refuse(key.Mark(), "its texts exceed 1 MiB");
    return std::string(trimmed(node.Scalar()));
  }

  void take(const std::string& name, const YAML::Node& key, const YAML::Node& value) {
    if (value.IsNull() || (value.IsScalar() && trimmed(value.Scalar()).empty())) return;
    if (name == "names") take_names(key, value);
    if (name == "nc") count_ = written_integer(value.Scalar());
    if (name == "path") config_.base = with_slashes(scalar(value, key, "a folder"));
    if (name == "kpt_shape") config_.has_keypoints = true;
    if (name == "task" && lowercased(value.Scalar()) == "segment" && !config_.has_keypoints)
      config_.has_keypoints = false;
    if (!is_split_name(name)) return;
    std::vector<std::string>& entries = config_.splits[usual_split_name(name)];
    if (!entries.empty()) refuse(key.Mark(), "the split ", in_quotes(name), " is given twice");
    const auto add = [&](const YAML::Node& node) {
      entries.push_back(with_slashes(scalar(node, key, "a folder or a list file, or a list of those")));
    };
    if (!value.IsSequence()) return add(value);
    for (const YAML::Node& node : value) add(node);
  }

  void take_names(const YAML::Node& key, const YAML::Node& names) {
    constexpr const char* wanted = "a list of names, or a name for each class's number";
    if (!config_.names.empty()) refuse(key.Mark(), "'names' is given twice");
    if (names.IsScalar()) refuse(key.Mark(), "'names' must be ", wanted);
    for (const auto& item : names) {
      const std::optional<Index> number =
          names.IsMap() ? written_integer(scalar(item.first, key, wanted)) : std::ssize(config_.names);
      if (!number) refuse(item.first.Mark(), in_quotes(item.first.Scalar()), " in 'names' is no class's number");
      const std::string name = scalar(names.IsMap() ? item.second : static_cast<const YAML::Node&>(item), key, wanted);
      if (!config_.names.emplace(*number, tidy_class_name(name)).second) {
        refuse(item.first.Mark(), "the class ", *number, " is named twice");
      }
    }
  }

  YoloConfig config_;
  std::optional<Index> count_;
  std::size_t taken_ = 0;
};

SAMPAN_BODY YoloConfig read_yolo_yaml(const std::filesystem::path& path) { return YoloYaml(path).read(); }

#else

SAMPAN_BODY YoloConfig read_yolo_yaml(const std::filesystem::path& path) {
  fail<IoError>(display_name(path), ": reading YAML needs yaml-cpp, which this program was built without; install ",
                "libyaml-cpp-dev and build it again, or replace the file with a classes.txt of one name a line");
}

#endif

SAMPAN_BODY YoloConfig read_darknet_data(const std::filesystem::path& path) {
  YoloConfig config{path};
  const std::string content = whole_text_of(path, 1);
  for (const std::string_view line : cells_of(content, "\n")) {
    const std::vector<std::string_view> cells = cells_of(line.substr(0, line.find('#')), "=");
    if (cells.size() != 2) continue;
    const std::string value = with_slashes(std::string(cells[1]));
    if (lowercased(cells[0]) == "names") config.names_file = value;
    if (is_split_name(cells[0])) config.splits[usual_split_name(cells[0])] = {value};
  }
  return config;
}

SAMPAN_BODY YoloConfig find_yolo_config(const LabelFolder& folder) {
  const auto is_darknet = [](const std::filesystem::path& file) { return lower_extension(file) == ".data"; };
  const auto rank = [&](const std::filesystem::path& file) {
    const std::string stem = lowercased(file.stem().native());
    return std::tuple{std::distance(file.begin(), file.end()), is_darknet(file), stem != "data" && stem != "obj"};
  };
  // A training run leaves YAML files of other kinds.
  std::vector<std::filesystem::path> files = folder.configs();
  std::erase_if(files, [](const auto& file) {
    const std::string start = '\n' + ascii_start_of(file);
    const auto has = [&](const char* key) { return start.find(key) != std::string::npos; };
    return lowercased(file.filename().native()) != "data.yaml" && !has("\nnames") && !has(" names:") &&
           !has("\"names\"");
  });
  if (files.empty()) return {};
  std::ranges::stable_sort(files, {}, rank);
  if (files.size() > 1 && rank(files[0]) == rank(files[1])) {
    fail<IoError>(display_name(files[0]), " and ", display_name(files[1]), " both describe a YOLO data set; give the ",
                  "folder of one, or call the one to use data.yaml");
  }
  YoloConfig config = is_darknet(files[0]) ? read_darknet_data(files[0]) : read_yolo_yaml(files[0]);
  if (const auto list = config.names_file.empty() ? std::nullopt : config.locate(config.names_file)) {
    for (std::string& name : class_names_in(*list)) config.names.emplace(std::ssize(config.names), std::move(name));
  }
  return config;
}

}  // namespace sampan::detail
