// The bodies of vision/datasets/voc_folder.hpp.
#pragma once

#include <sampan/vision/datasets/voc_folder.hpp>

namespace sampan::detail {

SAMPAN_BODY bool is_existing_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

SAMPAN_BODY VocFolder::VocFolder(Path root) : root_(std::move(root)) {
  for (Path& file : visible_files(root_, true)) {
    const std::string parent = lowercased(file.parent_path().filename().native());
    if (lower_extension(file) == ".xml") {
      annotations_by_stem_[stem_of(file)].push_back(file);
      annotations_.push_back(std::move(file));
    } else if (has_image_extension(file)) {
      // Masks share their photographs' stems.
      if (parent != "segmentationclass" && parent != "segmentationobject") images_[stem_of(file)].push_back(file);
    } else if (class_list_rank(file) < class_list_names.size()) {
      class_lists_.push_back(std::move(file));
    } else if (lower_extension(file) == ".txt") {
      texts_.push_back(std::move(file));
    }
  }
}

SAMPAN_BODY VocFolder::Paths VocFolder::images() const {
  Paths all;
  for (const auto& [stem, files] : images_) all.insert(all.end(), files.begin(), files.end());
  return all;
}

SAMPAN_BODY std::optional<VocFolder::Path> VocFolder::class_list() const {
  if (class_lists_.empty()) return std::nullopt;
  return std::ranges::min(class_lists_, {}, [](const Path& file) {
    return std::pair{std::distance(file.begin(), file.end()), class_list_rank(file)};
  });
}

SAMPAN_BODY std::string VocFolder::split_of(const Path& file) const {
  constexpr std::array<std::string_view, 8> names{"train", "training",   "trainval", "val",
                                                  "valid", "validation", "test",     "testing"};
  std::string split;
  for (const Path& part : file.parent_path().lexically_relative(root_)) {
    if (std::string name = lowercased(part.native()); std::ranges::count(names, name) > 0) split = std::move(name);
  }
  return split;
}

SAMPAN_BODY VocFolder::Paths VocFolder::annotations_called(const std::string& stem, const Path& within) const {
  Paths found;
  for (const Path& file : lookup(annotations_by_stem_, lowercased(Path(stem).filename().native()))) {
    const std::string own = (file.parent_path() / stem_of(file)).native();
    if (lowercased(own).ends_with(lowercased("/" + stem)) && own.starts_with((within / "").native())) {
      found.push_back(file);
    }
  }
  // Case decides only between files that differ in nothing else.
  const auto differs = [&](const Path& file) { return file.stem() != Path(stem).filename(); };
  if (!std::ranges::all_of(found, differs)) std::erase_if(found, differs);
  return found;
}

SAMPAN_BODY VocFolder::Paths VocFolder::images_of(const Path& xml, const std::string& written_name) const {
  for (const std::string& stem : {stem_of(xml), stem_of(written_name)}) {
    Paths found = nearest(lookup(images_, stem), xml);
    std::erase_if(found, [&](const Path& image) {
      const Paths owners = annotations_of(image);
      return !owners.empty() && std::ranges::count(owners, xml) == 0;
    });
    const auto is_written = [&](const Path& image) { return image.filename() == written_name; };
    if (std::ranges::any_of(found, is_written)) std::erase_if(found, std::not_fn(is_written));
    if (!found.empty()) return found;
  }
  return {};
}

SAMPAN_BODY std::size_t VocFolder::class_list_rank(const Path& file) {
  const auto* const found = std::ranges::find(class_list_names, lowercased(file.filename().native()));
  return static_cast<std::size_t>(found - class_list_names.begin());
}

SAMPAN_BODY std::string VocFolder::stem_of(const Path& file) {
  const Path stem = file.stem();
  return lowercased((has_image_extension(stem) ? stem.stem() : stem).native());
}

SAMPAN_BODY VocFolder::Paths VocFolder::nearest(const Paths& files, const Path& to) {
  Paths best;
  for (const Path& file : files) {
    if (!best.empty() && nearness(file, to) < nearness(best.front(), to)) continue;
    if (!best.empty() && nearness(file, to) > nearness(best.front(), to)) best.clear();
    best.push_back(file);
  }
  return best;
}

}  // namespace sampan::detail
