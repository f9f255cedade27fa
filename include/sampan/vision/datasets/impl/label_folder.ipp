// The bodies of vision/datasets/label_folder.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/vision/datasets/label_folder.hpp>
#include <sampan/vision/datasets/split_folders.hpp>
#include <sampan/vision/image_files.hpp>
#include <string_view>
#include <tuple>
#include <utility>

namespace sampan::detail {

SAMPAN_BODY bool is_existing_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

SAMPAN_BODY bool lies_below(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const auto whole = [](const std::filesystem::path& path) { return absolute(path).lexically_normal().native(); };
  return whole(file).starts_with(whole(folder / ""));
}

/// Leaves the files with the highest score.
template <class Score>
void keep_best_files(std::vector<std::filesystem::path>& files, const Score& score) {
  if (files.size() < 2) return;
  const auto best = score(std::ranges::max(files, {}, score));
  std::erase_if(files, [&](const std::filesystem::path& file) { return score(file) < best; });
}

/// Higher is nearer: beside it; then the most leading folders in common; then the most trailing ones, as in
/// images/train and labels/train; then in a folder with the usual name; then with the stem's case.
inline auto file_nearness(const std::filesystem::path& file, const std::filesystem::path& to) {
  const auto folder = [](std::string_view path) { return path.substr(0, path.rfind('/') + 1); };
  const std::string_view a = folder(file.native());
  const std::string_view b = folder(to.native());
  const auto leading = std::count(a.begin(), std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first, '/');
  const auto trailing = std::count(a.rbegin(), std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first, '/');
  const bool is_usual = a.ends_with("/JPEGImages/") || a.ends_with("/Annotations/") || a.ends_with("/images/") ||
                        a.ends_with("/annotations/");
  const auto stem = [](std::string_view name) { return name.substr(0, name.rfind('.')); };
  return std::tuple{
      a == b, leading, trailing, is_usual,
      stem(std::string_view(file.native()).substr(a.size())) == stem(std::string_view(to.native()).substr(b.size()))};
}

inline bool are_other_splits(const std::string& a, const std::string& b) {
  return is_split_name(a) && is_split_name(b) && usual_split_name(a) != usual_split_name(b);
}

/// With a space for each %20 and so on, and without the query by which Label Studio serves local files.
inline std::string path_in_url(std::string url) {
  if (const std::size_t query = url.find("?d="); query != std::string::npos) url.erase(0, query + 3);
  for (std::size_t at = 0; at + 2 < url.size(); ++at) {
    unsigned char code = 0;
    const char* const digits = url.data() + at + 1;
    if (url[at] == '%' && std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2)
      url.replace(at, 3, 1, static_cast<char>(code));
  }
  return url;
}

SAMPAN_BODY LabelFolder::LabelFolder(Path root, vision::AnnotationFormat format)
    : root_(std::move(root)), format_(format) {
  for (Path& file : visible_files(root_, true)) {
    const std::string parent = lowercased(file.parent_path().filename().native());
    const std::string extension = lower_extension(file);
    if (has_picture_extension(file)) {
      // Masks share their photographs' stems.
      if (parent != "segmentationclass" && parent != "segmentationobject") images_[stem_of(file)].push_back(file);
    } else if (class_list_rank(file)) {
      class_lists_.push_back(std::move(file));
    } else if (extension == ".txt") {
      texts_.push_back(std::move(file));
    } else if (extension == format_extension(format_)) {
      annotations_.push_back(std::move(file));
    } else if (extension == ".yaml" || extension == ".yml" || extension == ".data") {
      configs_.push_back(std::move(file));
    } else if (extension != ".xml" && extension != ".json") {
      others_[stem_of(file)].push_back(file);
    }
  }
  if (format_ == vision::AnnotationFormat::yolo) {
    for (Path& file : std::exchange(texts_, {}))
      (is_yolo_labels(file) ? annotations_ : texts_).push_back(std::move(file));
  }
  index_annotations();
  std::ranges::stable_sort(class_lists_, {}, [&](const Path& file) {
    return std::pair{std::distance(file.begin(), file.end()), class_list_rank(file)};
  });
}

SAMPAN_BODY void LabelFolder::index_annotations() {
  annotations_by_stem_.clear();
  for (const Path& file : annotations_) annotations_by_stem_[stem_of(file)].push_back(file);
}

SAMPAN_BODY bool LabelFolder::is_yolo_labels(const Path& text) const {
  // train.txt can be a list, though there is a train.jpg.
  const std::string stem = stem_of(text);
  return (images_.contains(stem) && !is_split_name(stem)) || kind_of_file(text).format == format_;
}

SAMPAN_BODY LabelFolder::Paths LabelFolder::images() const {
  Paths all;
  for (const auto& [stem, files] : images_) all.insert(all.end(), files.begin(), files.end());
  return all;
}

SAMPAN_BODY bool LabelFolder::keep_annotations_below(const Path& folder) {
  const auto is_outside = [&](const Path& file) { return !lies_below(file, folder); };
  if (std::ranges::all_of(annotations_, is_outside)) return false;
  std::erase_if(annotations_, is_outside);
  index_annotations();
  return true;
}

SAMPAN_BODY std::string LabelFolder::split_of(const Path& file) const {
  std::string split;
  for (const Path& part : file.parent_path().lexically_relative(root_)) {
    std::string name = lowercased(part.native());
    // As in train2017 and obj_train_data.
    if (format_ != vision::AnnotationFormat::voc) {
      if (name.starts_with("obj_") && name.ends_with("_data")) name = name.substr(4, name.size() - 9);
      name.resize(name.find_last_not_of("0123456789") + 1);
    }
    if (is_split_name(name)) split = std::move(name);
  }
  return split;
}

SAMPAN_BODY LabelFolder::Paths LabelFolder::annotations_called(const std::string& stem, const Path& within) const {
  Paths found;
  const std::string name = lowercased(Path(stem).filename().native());
  for (const Path& file : lookup(annotations_by_stem_, name)) {
    const std::string own = (file.parent_path() / stem_of(file)).native();
    if (lowercased(own).ends_with(lowercased("/" + stem)) && own.starts_with((within / "").native())) {
      found.push_back(file);
    }
  }
  // Case decides only between files that differ in nothing else.
  keep_best_files(found, [&](const Path& file) { return file.stem() == Path(stem).filename(); });
  return found;
}

SAMPAN_BODY LabelFolder::Paths LabelFolder::annotations_of(const Path& image) const {
  const std::string stem = stem_of(image);
  Paths found = lookup(annotations_by_stem_, stem);
  if (format_ != vision::AnnotationFormat::yolo) return nearest(found, image);
  // Ultralytics's rule comes first: the last "images" in the path becomes "labels".
  std::string mirror = '/' + Path(image).replace_extension(".txt").native();
  if (const std::size_t at = mirror.rfind("/images/"); at != std::string::npos) mirror.replace(at + 1, 6, "labels");
  const Path usual = mirror.substr(1);
  if (std::ranges::count(found, usual) > 0 || (!lies_below(usual, root_) && is_existing_file(usual))) return {usual};
  // An image with nothing in it needs no file, so it must not be given its namesake's.
  std::erase_if(found, [&](const Path& file) {
    const auto is_nearer = [&](const Path& other) { return file_nearness(other, file) > file_nearness(image, file); };
    return are_other_splits(split_of(file), split_of(image)) || std::ranges::any_of(lookup(images_, stem), is_nearer);
  });
  return nearest(found, image);
}

SAMPAN_BODY LabelFolder::Paths LabelFolder::images_of(const Path& annotation, const std::string& written) const {
  for (const std::string& stem : {stem_of(annotation), stem_of(written)}) {
    Paths found = nearest(lookup(images_, stem), annotation);
    std::erase_if(found, [&](const Path& image) {
      const Paths owners = annotations_of(image);
      if (owners.empty()) return format_ == vision::AnnotationFormat::yolo;
      return std::ranges::count(owners, annotation) == 0;
    });
    keep_best_files(found, [&](const Path& image) {
      return std::pair{image.filename() == Path(written).filename(), has_image_extension(image)};
    });
    if (!found.empty()) return found;
  }
  return {};
}

SAMPAN_BODY std::string LabelFolder::why_no_image(const Path& annotation, const std::string& written) const {
  const bool is_for_one = format_ != vision::AnnotationFormat::cvat;
  for (const std::string& stem : {stem_of(is_for_one ? annotation : Path(written)), stem_of(written)}) {
    for (const Path& image : nearest(lookup(images_, stem), annotation)) {
      const Paths owners = annotations_of(image);
      if (!is_for_one) return text("found only ", display_name(image), ", which has another ending or split");
      if (owners.empty() || are_other_splits(split_of(image), split_of(annotation))) {
        return text("its image is missing from its split; ", display_name(image), " is another split's");
      }
      return text("its image would be ", display_name(image), ", but ", display_name(owners.front()),
                  " labels that. If ",
                  "these are two sets of annotations, remove one, or give the folder of one as the list");
    }
    for (const Path& other : nearest(lookup(others_, stem), annotation)) {
      return text("its image would be ", display_name(other),
                  ", which is of no format that is read; convert it to PNG or JPEG");
    }
  }
  return text("its image is missing; found no picture called ", is_for_one ? in_quotes(annotation.stem().native()) : "",
              is_for_one && !written.empty() ? " or " : "", written.empty() ? "" : in_quotes(written), " in ",
              display_name(root_));
}

SAMPAN_BODY LabelFolder::Paths LabelFolder::files_called(const Path& given, const Path& from,
                                                         const std::string& split) const {
  const bool is_known = images_.contains(stem_of(given)) || annotations_by_stem_.contains(stem_of(given));
  const Path written = is_known ? given : Path(path_in_url(given));
  // CVAT names the frames of a video without an ending.
  const bool is_annotation = lower_extension(written) == format_extension(format_);
  const bool has_ending = is_annotation || has_picture_extension(written);
  const std::string name = lowercased(written.filename().native());
  const std::string folder = written.parent_path().filename();
  Paths found = lookup(is_annotation ? annotations_by_stem_ : images_, has_ending ? stem_of(written) : name);
  std::erase_if(found, [&](const Path& file) {
    return (has_ending && lowercased(file.filename().native()) != name) ||
           are_other_splits(is_split_name(folder) ? folder : split, split_of(file));
  });
  const std::string end = '/' + lowercased(written.parent_path().native()) + '/';
  keep_best_files(found, [&](const Path& file) {
    const std::string own = '/' + lowercased(file.parent_path().native()) + '/';
    const auto common = std::mismatch(own.rbegin(), own.rend(), end.rbegin(), end.rend()).first;
    const bool is_in_split = !split.empty() && own.find('/' + lowercased(split) + '/') != std::string::npos;
    return std::tuple{std::count(own.rbegin(), common, '/'), is_in_split, file_nearness(file, from),
                      file.filename() == written.filename()};
  });
  return found;
}

SAMPAN_BODY std::optional<std::size_t> LabelFolder::class_list_rank(const Path& file) const {
  constexpr std::array<std::string_view, 5> names{"label_list", "label_list.txt", "labelmap.txt", "classes.txt",
                                                  "labels.txt"};
  const std::string name = lowercased(file.filename().native());
  if (const auto* const found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  const bool is_darknets = name.ends_with(".names") || name.ends_with(".labels") || name.ends_with("classes.txt");
  if (format_ == vision::AnnotationFormat::yolo && is_darknets) return names.size();
  return {};
}

SAMPAN_BODY std::string LabelFolder::stem_of(const Path& file) {
  const Path stem = file.stem();
  return lowercased((has_picture_extension(stem) ? stem.stem() : stem).native());
}

SAMPAN_BODY LabelFolder::Paths LabelFolder::nearest(const Paths& files, const Path& to) {
  Paths best = files;
  keep_best_files(best, [&](const Path& file) { return file_nearness(file, to); });
  return best;
}

}  // namespace sampan::detail
