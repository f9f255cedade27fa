// The bodies of vision/datasets/splits.hpp.
#pragma once

#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/datasets/split_folders.hpp>
#include <sampan/vision/datasets/splits.hpp>

namespace sampan::vision {

SAMPAN_BODY bool holds_coco_results(const std::filesystem::path& path) {
  try {
    const std::string start = detail::ByteSource(path).read_text(0, 4096);
    const std::size_t first = start.find_first_not_of(" \t\r\n");
    return first != std::string::npos && start[first] == '[';
  } catch (const IoError&) {
    return false;
  }
}

SAMPAN_BODY FolderSplits::FolderSplits(std::filesystem::path folder, FolderSplitsOptions options)
    : folder_(std::move(folder)), options_(std::move(options)) {
  if (!options_.coco && has_xml()) {
    for (const std::string& name : voc_splits(folder_)) lists_.emplace(usual_name(name), name);
    return;
  }
  const auto [children, files] = detail::visible_entries(folder_);
  add_coco_files(files, "");
  for (const std::filesystem::path& child : children) {
    add_coco_files(detail::visible_entries(child).files, usual_name(child.filename().string()));
  }
  is_coco_ = options_.coco || !coco_files_.empty();
}

SAMPAN_BODY std::optional<std::string> FolderSplits::training(bool needs_held_out) const {
  const bool needs_val = needs_held_out && !lists_.contains("test") && lists_.contains("val");
  if (auto list = needs_val ? first_of({"train", "trainval"}) : first_of({"trainval", "train"})) return list;
  if (!is_coco_) return "";
  return coco_files_.size() == 1 ? std::optional(coco_files_.front()) : std::nullopt;
}

SAMPAN_BODY std::optional<std::string> FolderSplits::validation(const std::string& training_list) const {
  const bool has_val = usual_name(std::filesystem::path(training_list).stem().string()) == "trainval";
  const std::optional<std::string> list = has_val ? std::nullopt : first_of({"val"});
  return list == training_list ? std::nullopt : list;
}

SAMPAN_BODY bool FolderSplits::is_validation(const std::string& list) const {
  const std::string name = detail::lowercased(std::filesystem::path(list).stem().string());
  const auto has = [&](const char* word) { return detail::has_split_word(name, word); };
  return list == first_of({"val"}) || has("val") || has("valid") || has("validation") || has("dev");
}

SAMPAN_BODY std::string FolderSplits::list_for(const std::string& given) const {
  return is_coco_ ? first_of({usual_name(given)}).value_or(given) : given;
}

SAMPAN_BODY Annotations FolderSplits::read(const std::string& list, const std::vector<std::string>& classes) const {
  if (!is_coco_ && detail::lower_extension(list) != ".json") {
    return read_voc(folder_, {.list = list, .classes = classes, .skip_bad_files = options_.skip_bad_files});
  }
  const std::filesystem::path file = exists(folder_ / list) ? folder_ / list : std::filesystem::path(list);
  return read_coco(file, {.classes = classes, .skip_bad_files = options_.skip_bad_files});
}

SAMPAN_BODY std::string FolderSplits::usual_name(const std::string& name) {
  const std::string lower = detail::lowercased(name);
  if (lower == "training") return "train";
  if (lower == "valid" || lower == "validation") return "val";
  return lower == "testing" ? "test" : lower;
}

SAMPAN_BODY std::optional<std::string> FolderSplits::first_of(std::initializer_list<std::string> splits) const {
  for (const std::string& split : splits) {
    if (lists_.contains(split)) return lists_.at(split);
  }
  return {};
}

SAMPAN_BODY bool FolderSplits::has_xml() const {
  return std::ranges::any_of(detail::visible_files(folder_, true),
                             [](const auto& path) { return detail::lower_extension(path) == ".xml"; });
}

SAMPAN_BODY void FolderSplits::add_coco_files(std::vector<std::filesystem::path> files,
                                              const std::string& folder_name) {
  const auto is_split = [](const std::string& name) {
    return name == "train" || name == "trainval" || name == "val" || name == "test";
  };
  std::ranges::sort(files);
  for (const std::filesystem::path& file : files) {
    if (detail::lower_extension(file) != ".json" || !is_regular_file(file) || holds_coco_results(file)) continue;
    coco_files_.push_back(file.lexically_relative(folder_).string());
    std::string name = file.stem().string();
    if (!name.ends_with(options_.year)) continue;
    if (name.starts_with("instances_")) name.erase(0, name.find('_') + 1);
    name = usual_name(name.substr(0, name.find_last_not_of("0123456789") + 1));
    if (!is_split(name)) name = folder_name;
    // Of several, such as one file for each image, none is the split's.
    if (is_split(name) && !lists_.emplace(name, coco_files_.back()).second) ambiguous_.push_back(name);
  }
  for (const std::string& name : ambiguous_) lists_.erase(name);
}

SAMPAN_BODY Annotations without_images_of(const Annotations& held_out, Annotations training) {
  std::set<std::filesystem::path> held;
  for (const AnnotatedImage& image : held_out.images) held.insert(std::filesystem::weakly_canonical(image.path));
  std::erase_if(training.images, [&](const AnnotatedImage& image) {
    return held.contains(std::filesystem::weakly_canonical(image.path));
  });
  return training;
}

}  // namespace sampan::vision
