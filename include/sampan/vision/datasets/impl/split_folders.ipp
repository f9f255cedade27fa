// The bodies of vision/datasets/split_folders.hpp.
#pragma once

#include <initializer_list>
#include <map>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/split_folders.hpp>
#include <sampan/vision/image_files.hpp>
#include <string>
#include <string_view>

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
      const auto sibling = [&](std::initializer_list<const char*> words) -> std::optional<std::filesystem::path> {
        for (const char* other : words) {
          const auto found = folders.find(std::string(name).replace(at, word.size(), other));
          if (found != folders.end()) return found->second;
        }
        return {};
      };
      SplitFolders splits{entry.second, sibling({"val", "valid", "validation", "dev", "eval", "evaluation"}),
                          sibling({"test", "testing"})};
      if (splits.validation || splits.test || (folders.size() == 1 && name == word)) return splits;
    }
  }
  return {};
}

}  // namespace sampan::vision
