// The bodies of vision/datasets/split_folders.hpp.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/split_folders.hpp>
#include <sampan/vision/image_files.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

SAMPAN_BODY bool has_split_word(std::string_view name, std::string_view word) {
  const auto is_letter = [&](std::size_t at) { return at < name.size() && name[at] >= 'a' && name[at] <= 'z'; };
  const std::size_t at = name.find(word);
  if (at == std::string_view::npos || (at > 0 && is_letter(at - 1))) return false;
  const std::string_view rest = name.substr(at + word.size());
  return !is_letter(at + word.size()) || rest.starts_with("set") || rest.starts_with("data");
}

SAMPAN_BODY std::string usual_split_name(std::string_view name) {
  const std::string lower = lowercased(name);
  if (lower == "training") return "train";
  if (lower == "valid" || lower == "validation") return "val";
  return lower == "testing" ? "test" : lower;
}

SAMPAN_BODY bool is_split_name(std::string_view name) {
  const std::string usual = usual_split_name(name);
  return usual == "train" || usual == "trainval" || usual == "val" || usual == "test";
}

SAMPAN_BODY std::string split_in_name(std::string_view name) {
  std::string split;
  for (const char* word : {"train", "training", "trainval", "val", "valid", "validation", "test", "testing"}) {
    if (!has_split_word(lowercased(name), word)) continue;
    if (!split.empty()) return {};
    split = usual_split_name(word);
  }
  return split;
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY std::optional<SplitFolders> find_split_folders(const std::filesystem::path& root) {
  std::map<std::string, std::filesystem::path> folders;
  for (const std::filesystem::path& folder : detail::visible_entries(root).folders) {
    folders.emplace(detail::lowercased(folder.filename().string()), folder);
  }
  for (const auto& entry : folders) {
    const std::string& name = entry.first;
    for (const std::string_view word : {"training", "trainval", "train"}) {
      const std::size_t at = name.find(word);
      if (at == std::string::npos) continue;
      // Names that differ in more than the word could be classes, as "train" and "test_tube" are.
      const bool holds_classes =
          detail::has_split_word(name, word) && detail::visible_entries(entry.second).folders.size() > 1;
      const auto sibling = [&](std::initializer_list<const char*> words) -> std::optional<std::filesystem::path> {
        for (const char* other : words) {
          const auto found = folders.find(std::string(name).replace(at, word.size(), other));
          if (found != folders.end()) return found->second;
        }
        if (!holds_classes) return {};
        for (const char* other : words) {
          const auto found = std::ranges::find_if(folders, [&](const auto& each) {
            return each.first != name && detail::has_split_word(each.first, other);
          });
          if (found != folders.end()) return found->second;
        }
        return {};
      };
      SplitFolders splits{entry.second, sibling({"val", "valid", "validation", "dev", "eval", "evaluation"}),
                          sibling({"test", "testing", "holdout"})};
      if (splits.validation || splits.test || (folders.size() == 1 && name == word)) return splits;
    }
  }
  return {};
}

}  // namespace sampan::vision
