// The bodies of vision/datasets/splits.hpp.
#pragma once

#include <array>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/datasets/coco_records.hpp>
#include <sampan/vision/datasets/cvat_xml.hpp>
#include <sampan/vision/datasets/folder_reader.hpp>
#include <sampan/vision/datasets/label_folder.hpp>
#include <sampan/vision/datasets/split_folders.hpp>
#include <sampan/vision/datasets/splits.hpp>

namespace sampan::detail {

/// Counts those of the `pictures`' stems that are labelled, so that copies of a set count once.
inline std::size_t labelled_image_count(vision::AnnotationFormat format,
                                        const std::vector<std::filesystem::path>& files,
                                        const std::set<std::string>& pictures) {
  std::set<std::string> stems;
  const auto add = [&](const std::string& name) { stems.insert(LabelFolder::stem_of(with_slashes(name))); };
  for (const std::filesystem::path& file : files) {
    try {
      if (format == vision::AnnotationFormat::coco) {
        CocoRecordStream::read(file, CocoRecordStream::Kind::instances, [&](const CocoRecord& record) {
          if (record.list == "images") add(record.name("file_name"));
        });
      } else if (format == vision::AnnotationFormat::cvat) {
        for (const CvatImage& image : read_cvat_xml(file).images) add(image.labels.image);
      } else {
        add(file);
      }
    } catch (const IoError&) {
      continue;  // It is reported if its format is the one that is read.
    }
  }
  std::erase_if(stems, [&](const std::string& stem) { return !pictures.contains(stem); });
  return stems.size();
}

/// For a folder none of whose files is in a format that is read.
inline std::string why_no_annotations(const std::filesystem::path& folder,
                                      const std::vector<std::filesystem::path>& files) {
  constexpr const char* formats = "Pascal VOC, COCO, YOLO, LabelMe's JSON or CVAT for images";
  std::string named;
  std::string unknown;
  for (const std::filesystem::path& file : files) {
    const std::string extension = lower_extension(file);
    const bool is_structured = extension == ".json" || extension == ".xml";
    // A table often only describes the images, so other files come first.
    if (const std::string_view name = kind_of_file(file).unread; !name.empty()) {
      named = text(display_name(file), ": ", unread_format_reason(name));
      if (is_structured || extension == ".txt") return named;
    } else if (is_structured || (unknown.empty() && extension == ".txt")) {
      unknown = text(display_name(file), ": it is damaged, or in a format that is not read; expected ", formats);
    } else if (unknown.empty() && extension == ".zip") {
      unknown = text(display_name(file), ": an archive is not read; unpack it");
    }
  }
  if (!named.empty()) return named;
  return !unknown.empty() ? unknown : text(display_name(folder), ": found no annotations in it; expected ", formats);
}

}  // namespace sampan::detail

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
  const Files files = detail::visible_files(folder_, true);
  std::map<AnnotationFormat, Files> sets;
  for (const std::filesystem::path& file : files) {
    if (const auto format = detail::kind_of_file(file).format) sets[*format].push_back(file);
  }
  if (sets.empty()) {
    fault_ = detail::why_no_annotations(folder_, files);
    return;
  }
  choose_format(sets, files);
  if (format_ == AnnotationFormat::coco) {
    add_coco_files(sets.at(format_));
    return;
  }
  for (const std::string& name : detail::labelled_folder_splits(folder_, format_)) {
    lists_.emplace(detail::usual_split_name(name), name);
  }
}

SAMPAN_BODY void FolderSplits::choose_format(const std::map<AnnotationFormat, Files>& sets, const Files& everything) {
  const bool is_given = options_.format && sets.contains(*options_.format);
  format_ = is_given ? *options_.format : sets.begin()->first;
  if (is_given || sets.size() == 1) return;
  std::set<std::string> pictures;
  for (const std::filesystem::path& file : everything) {
    if (detail::has_picture_extension(file)) pictures.insert(detail::LabelFolder::stem_of(file));
  }
  std::size_t most = 0;
  std::string all;
  for (const auto& [format, files] : sets) {
    const std::size_t count = detail::labelled_image_count(format, files, pictures);
    all += detail::text(all.empty() ? "" : ", ", detail::format_name(format), " for ", count, " images");
    if (count > most) format_ = format;
    most = std::max(most, count);
  }
  notes_.push_back(detail::text("The folder has several sets of annotations: ", all, ". Those of ",
                                detail::format_name(format_), " are read; name a format to read another."));
}

SAMPAN_BODY std::optional<std::string> FolderSplits::training(bool needs_held_out) const {
  const bool needs_val = needs_held_out && !lists_.contains("test") && lists_.contains("val");
  if (auto list = needs_val ? first_of({"train", "trainval"}) : first_of({"trainval", "train"})) return list;
  if (format_ != AnnotationFormat::coco) return "";
  return coco_files_.size() == 1 ? std::optional(coco_files_.front()) : std::nullopt;
}

SAMPAN_BODY std::optional<std::string> FolderSplits::validation(const std::string& training_list) const {
  const bool has_val = detail::usual_split_name(std::filesystem::path(training_list).stem().string()) == "trainval";
  const std::optional<std::string> list = has_val ? std::nullopt : first_of({"val"});
  return list == training_list ? std::nullopt : list;
}

SAMPAN_BODY bool FolderSplits::is_validation(const std::string& list) const {
  const std::string name = detail::lowercased(std::filesystem::path(list).stem().string());
  const auto has = [&](const char* word) { return detail::has_split_word(name, word); };
  return list == first_of({"val"}) || has("val") || has("valid") || has("validation") || has("dev");
}

SAMPAN_BODY std::string FolderSplits::list_for(const std::string& given) const {
  return format_ != AnnotationFormat::voc ? first_of({detail::usual_split_name(given)}).value_or(given) : given;
}

SAMPAN_BODY Annotations FolderSplits::read(const std::string& list, const std::vector<std::string>& classes) const {
  const std::filesystem::path file = exists(folder_ / list) ? folder_ / list : std::filesystem::path(list);
  const std::string extension = detail::lower_extension(list);
  const detail::FileKind kind =
      extension == ".json" || extension == ".xml" ? detail::kind_of_file(file) : detail::FileKind{};
  if (!kind.unread.empty())
    detail::fail<IoError>(detail::display_name(file), ": ", detail::unread_format_reason(kind.unread));
  const AnnotationFormat format = extension == ".json" ? AnnotationFormat::coco : kind.format.value_or(format_);
  // A list can name files outside the folder.
  if (!fault_.empty() && extension != ".json" && !detail::is_existing_file(file)) throw IoError(fault_);
  Annotations annotations =
      format == AnnotationFormat::coco
          ? read_coco(file, {.classes = classes, .skip_bad_files = options_.skip_bad_files, .image = options_.image})
          : detail::read_labelled_folder(folder_, format,
                                         {list, classes, options_.skip_bad_files, true, options_.image});
  if (format == format_) annotations.notes.insert(annotations.notes.begin(), notes_.begin(), notes_.end());
  return annotations;
}

SAMPAN_BODY std::optional<std::string> FolderSplits::first_of(std::initializer_list<std::string> splits) const {
  for (const std::string& split : splits) {
    if (lists_.contains(split)) return lists_.at(split);
  }
  return {};
}

SAMPAN_BODY void FolderSplits::add_coco_files(Files files) {
  // COCO's own folder also has captions, keypoints and more, for the same images.
  const auto is_extra = [](const std::filesystem::path& file) {
    const std::string name = file.filename();
    return std::ranges::any_of(
        std::array{"captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_", "labels_"},
        [&](const char* start) { return name.starts_with(start); });
  };
  const auto has_boxes = [](const std::filesystem::path& file) {
    return file.filename().native().starts_with("instances_");
  };
  if (std::ranges::any_of(files, has_boxes)) std::erase_if(files, is_extra);
  std::map<std::string, std::map<int, std::vector<std::string>>> candidates;
  for (const std::filesystem::path& file : files) {
    const std::filesystem::path own = file.lexically_relative(folder_);
    coco_files_.push_back(own);
    std::string name = file.stem();
    if (!name.ends_with(options_.year)) continue;
    if (has_boxes(file)) name.erase(0, name.find('_') + 1);
    // The surest way of naming a split comes first.
    int doubt = 0;
    for (const std::string& split : {detail::usual_split_name(name.substr(0, name.find_last_not_of("0123456789") + 1)),
                                     detail::split_in_name(own.parent_path().native()), detail::split_in_name(name)}) {
      if (detail::is_split_name(split)) {
        candidates[split][doubt].push_back(own);
        break;
      }
      ++doubt;
    }
  }
  for (const auto& [split, by_doubt] : candidates) {
    const std::vector<std::string>& best = by_doubt.begin()->second;
    if (best.size() == 1) {
      lists_.emplace(split, best.front());
    } else {
      notes_.push_back(detail::text("Of ", detail::quoted_names(best), ", none is taken for the split '", split,
                                    "'; name one as the list."));
    }
  }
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
