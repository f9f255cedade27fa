// The bodies of vision/datasets/folder_reader.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <sampan/vision/datasets/annotation_review.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <sampan/vision/datasets/cvat_xml.hpp>
#include <sampan/vision/datasets/folder_reader.hpp>
#include <sampan/vision/datasets/image_lists.hpp>
#include <sampan/vision/datasets/labelme_json.hpp>
#include <sampan/vision/datasets/split_folders.hpp>
#include <sampan/vision/datasets/voc_xml.hpp>
#include <sampan/vision/datasets/yolo_config.hpp>
#include <sampan/vision/datasets/yolo_labels.hpp>
#include <set>
#include <utility>

namespace sampan::detail {

class FolderReader {
 public:
  using Path = std::filesystem::path;
  using enum vision::AnnotationFormat;

  FolderReader(const Path& folder, vision::AnnotationFormat format, FolderReading options)
      : format_(format),
        folder_(folder, format),
        options_(std::move(options)),
        review_(result_, options_.skip_bad_files, options_.check_images, options_.image) {
    if (format_ == yolo) load_yolo();
    if (format_ == cvat) load_cvat();
  }

  std::vector<std::string> splits() const {
    std::set<std::string> names;
    for (const auto& [name, places] : configured_) names.insert(name);
    for (const auto& [file, image] : cvat_images_) names.insert(image.subset);
    if (names.empty()) return split_names_in(folder_);
    names.erase("");
    return {names.begin(), names.end()};
  }

  vision::Annotations read() && {
    if (format_ == yolo) inspect_yolo_files();
    const std::vector<ListEntry> entries = choose_entries();
    const ClassLabels labels = choose_classes(entries);
    result_.classes = labels.names();
    result_.category_ids.resize(result_.classes.size());
    std::iota(result_.category_ids.begin(), result_.category_ids.end(), 0);
    for (std::size_t place = 0; place < entries.size(); ++place) add(entries[place], place, labels);
    refuse_if_unlabelled();
    review_.finish(source_);
    note_coverage();
    return std::move(result_);
  }

 private:
  using YoloNames = std::map<Index, std::string>;

  void load_yolo() {
    config_ = find_yolo_config(folder_);
    for (const auto& [split, entries] : config_.splits) {
      for (const std::string& entry : entries) {
        if (const std::optional<Path> place = config_.locate(entry)) {
          configured_[split].push_back(*place);
          continue;
        }
        const std::string reason =
            text(display_name(config_.file), ": found no folder or list ", in_quotes(entry), " for ", in_quotes(split));
        // Exports name a validation and a test split whether or not they have one.
        if (split == "train" || entries.size() > 1) fail<IoError>(reason, "; correct the path");
        result_.notes.push_back(reason + ", so there is no such split.");
      }
    }
    for (const char* split : {"val", "test"}) {
      if (configured_.contains("train") && configured_.contains(split) && configured_[split] == configured_["train"]) {
        configured_.erase(split);
        result_.notes.push_back(
            text(display_name(config_.file), " gives the training images as '", split, "', so that is no split."));
      }
    }
    if (!config_.names.empty()) return;
    for (const Path& list : folder_.class_lists()) {
      YoloNames& names = yolo_lists_[list];
      for (std::string& name : class_names_in(list)) names.emplace(std::ssize(names), std::move(name));
    }
  }

  /// For the mistakes that no single line shows.
  void inspect_yolo_files() {
    require_centred_yolo_boxes(folder_.annotations());
    has_keypoints_ = config_.has_keypoints ? *config_.has_keypoints : yolo_files_have_keypoints(folder_.annotations());
    // A title would give each class the name of the one before it, and leave the last without a box.
    for (const auto& [list, names] : yolo_lists_) {
      if (!is_title(names.at(0)) || names_in(folder_.annotations()).contains(text(names.size() - 1))) continue;
      fail<IoError>(display_name(list), ": ", in_quotes(names.at(0)), " looks like a title, since no box has the last ",
                    "class; remove that line, or if it is a class, give the 'names' in data.yaml");
    }
  }

  static bool is_title(const std::string& line) {
    constexpr std::array<std::string_view, 8> words{"name",  "names",  "class",    "classes",
                                                    "label", "labels", "category", "categories"};
    const std::string lower = lowercased(line);
    const auto is_word = [&](std::string_view cell) { return std::ranges::count(words, cell) > 0; };
    return lower.ends_with(':') || std::ranges::all_of(cells_of(lower, " _"), is_word);
  }

  /// A list that is a CVAT file or a folder is the only one read.
  void load_cvat() {
    std::vector<Path> files;
    for (const Path& given : {folder_.root() / options_.list, Path(options_.list)}) {
      if (files.empty() && is_existing_file(given)) files.push_back(source_ = given);
    }
    if (!files.empty() || (!is_split_name(options_.list) && keep_listed_folder())) options_.list.clear();
    if (files.empty()) {
      files = folder_.annotations();
      std::erase_if(files, [](const Path& file) { return kind_of_file(file).format != cvat; });
    }
    for (const Path& path : files) {
      CvatFile file = read_cvat_xml(path);
      cvat_classes_.insert(cvat_classes_.end(), file.classes.begin(), file.classes.end());
      const std::string named = split_in_name(path.stem().native());
      const std::string own = named.empty() ? folder_.split_of(path) : named;
      for (CvatImage& image : file.images) {
        if (!own.empty() && !is_split_name(image.subset)) image.subset = own;
        cvat_images_.emplace_back(path, std::move(image));
      }
    }
  }

  bool keep_listed_folder() {
    return !options_.list.empty() && folder_.keep_annotations_below(folder_.root() / with_slashes(options_.list));
  }

  bool is_wanted(const std::string& split) const {
    return options_.list.empty() || lowercased(split) == lowercased(options_.list);
  }

  std::vector<ListEntry> choose_entries() {
    std::vector<ListEntry> entries;
    if (format_ == cvat) {
      std::erase_if(cvat_images_, [&](const auto& each) {
        for (const NamedBox& object : each.second.labels.objects) cvat_used_.insert(object.name);
        if (!is_wanted(each.second.subset)) other_subsets_.insert(each.second.subset);
        return !is_wanted(each.second.subset);
      });
      for (const auto& [file, image] : cvat_images_) entries.push_back({.labels = file, .fault = image.fault});
    } else {
      for (const Path& path : lists()) add_listed(path, entries);
      if (is_listed_) return entries;
      for (const Path& file : folder_.annotations()) {
        if (is_wanted(folder_.split_of(file))) entries.push_back({file});
      }
      if (entries.empty() && keep_listed_folder()) {
        options_.list.clear();
        for (const Path& file : folder_.annotations()) entries.push_back({file});
      }
    }
    if (!entries.empty()) return entries;
    if (folder_.annotations().empty()) {
      fail<IoError>(display_name(source_), ": found no ", file_word(format_), " file of ", format_name(format_),
                    " in it; FolderSplits reads the other formats");
    }
    std::vector<std::string> names =
        format_ == cvat ? std::vector(other_subsets_.begin(), other_subsets_.end()) : splits();
    std::erase(names, "");
    fail<IoError>(
        display_name(source_), ": found no list file or split called ", in_quotes(options_.list), "; ",
        names.empty() ? "it has no splits, so name none to read every image" : "its splits are " + quoted_names(names));
  }

  /// List files, or in a YOLO data set also folders of images.
  std::vector<Path> lists() const {
    if (options_.list.empty()) return {};
    const std::string path = with_slashes(options_.list);
    if (const auto found = configured_.find(usual_split_name(path)); found != configured_.end()) return found->second;
    if (is_existing_file(folder_.root() / path)) return {folder_.root() / path};
    // A split's name comes before a file that happens to lie in the working directory.
    std::vector<Path> named = lists_named(folder_, path);
    if (named.empty() && is_existing_file(path)) return {path};
    if (named.empty() && path.ends_with(".txt")) return lists_named(folder_, path.substr(0, path.size() - 4));
    return named;
  }

  void add_listed(const Path& path, std::vector<ListEntry>& entries) {
    source_ = path;
    is_listed_ = true;
    if (is_existing_file(path)) {
      ImageList list(folder_, path);
      while (std::optional<ListEntry> entry = list.next()) entries.push_back(std::move(*entry));
      return;
    }
    // Spelt from the root as the folder's own files are, since nearness goes by the paths.
    const Path below =
        absolute(path).lexically_normal().lexically_relative(absolute(folder_.root() / "").lexically_normal());
    const Path place = below == "." ? folder_.root() : folder_.root() / below;
    for (const Path& file : visible_files(lies_below(path / "", folder_.root()) ? place : path, true)) {
      if (has_picture_extension(file)) entries.push_back(entry_for_image(folder_, file));
    }
  }

  ClassLabels choose_classes(const std::vector<ListEntry>& entries) {
    if (!options_.classes.empty()) return {options_.classes, "the classes that were given"};
    std::vector<std::string> names;
    std::set<std::string> seen;
    const auto add_name = [&](const std::string& name) {
      if (seen.insert(name).second) names.push_back(name);
    };
    for (const auto& [number, name] : config_.names) add_name(name);
    for (const auto& [file, list] : yolo_lists_) {
      for (const auto& [number, name] : list) add_name(name);
    }
    for (const std::string& name : cvat_classes_) add_name(name);
    for (const std::string& name : cvat_used_) {
      if (cvat_classes_.empty()) add_name(name);
    }
    if (!names.empty()) return {std::move(names), "the classes that the data set declares"};
    if (folder_.class_lists().empty()) return {derive_classes(entries), "the folder's classes"};
    const Path& list = folder_.class_lists().front();
    names = class_names_in(list);
    if (format_ == labelme) std::erase(names, "__ignore__");
    if (put_background_first(names)) {
      result_.notes.push_back(text(display_name(list), " does not start with the background, so that was put first."));
    }
    return {std::move(names), display_name(list)};
  }

  std::set<std::string> names_in(const std::vector<Path>& files) const {
    std::set<std::string> found;
    for (const Path& file : files) {
      try {
        for (NamedBox& object : parse(file).objects) found.insert(std::move(object.name));
      } catch (const IoError&) {
        continue;  // It is reported when its own split is read.
      }
    }
    return found;
  }

  /// From all the folder's files, so that every split has the same labels.
  std::vector<std::string> derive_classes(const std::vector<ListEntry>& entries) {
    std::set<Path> files(folder_.annotations().begin(), folder_.annotations().end());
    for (const ListEntry& entry : entries) files.insert(entry.labels);
    const std::set<std::string> found = names_in({files.begin(), files.end()});
    std::vector<std::string> names(found.begin(), found.end());
    std::erase_if(names, is_background_name);
    // These are numbers.
    if (format_ == yolo) std::ranges::stable_sort(names, {}, [](const std::string& name) { return name.size(); });
    result_.notes.push_back(text("There is no label list, so the classes were derived from the ", file_word(format_),
                                 " files: ", names.empty() ? "none" : quoted_names(names), "."));
    std::map<std::string, std::string> spellings;
    for (const std::string& name : names) {
      if (const auto [other, is_new] = spellings.emplace(lowercased(name), name); !is_new) {
        result_.notes.push_back(
            text(in_quotes(other->second), " and ", in_quotes(name), " differ only in case, and are two classes."));
      }
    }
    return names;
  }

  ImageLabels parse(const Path& file) const {
    try {
      if (format_ == yolo) return file.empty() ? ImageLabels{} : read_yolo_labels(file, has_keypoints_);
      return format_ == labelme ? read_labelme_json(file) : read_voc_xml(file);
    } catch (const IoError&) {
      const std::string_view unread = kind_of_file(file).unread;
      if (unread.empty()) throw;
      fail<IoError>(display_name(file), ": ", unread_format_reason(unread));
    }
  }

  /// labelImg writes a class list into each folder, and they can differ.
  void name_yolo_objects(const Path& file, std::vector<NamedBox>& objects) const {
    if (objects.empty() || (config_.names.empty() && yolo_lists_.empty())) return;
    const std::vector<Path> lists =
        config_.names.empty() ? LabelFolder::nearest(folder_.class_lists(), file) : std::vector{config_.file};
    const YoloNames& names = config_.names.empty() ? yolo_lists_.at(lists.front()) : config_.names;
    if (lists.size() > 1 && yolo_lists_.at(lists[1]) != names) {
      fail<IoError>(display_name(lists[0]), " and ", display_name(lists[1]),
                    " name the classes differently; remove one");
    }
    for (NamedBox& object : objects) {
      const auto found = names.find(std::stoll(object.name));
      if (found == names.end()) {
        fail<IoError>(display_name(file), ": ", object.place, ": the class ", object.name, " is not in ",
                      display_name(lists.front()), ", whose numbers run from ", names.begin()->first, " to ",
                      names.rbegin()->first, ". Correct the number, or add the class");
      }
      object.name = found->second;
    }
  }

  void add(const ListEntry& entry, std::size_t place, const ClassLabels& classes) {
    vision::AnnotatedImage image{.path = entry.image, .id = static_cast<Index>(place), .objects = {}};
    ImageLabels labels;
    try {
      if (!entry.fault.empty()) throw IoError(entry.fault);
      if (!is_listed_ && format_ != cvat && folder_.images_of(entry.labels, "").empty() &&
          kind_of_file(entry.labels).format != format_) {
        foreign_.add(entry.labels);
        return;
      }
      labels = format_ == cvat ? std::move(cvat_images_[place].second.labels) : parse(entry.labels);
      if (image.path.empty()) image.path = image_of(entry.labels, labels, place);
      claim(image.path, entry.labels);
      for (const NamedBox& object : labels.objects) image.objects.push_back({object.box, 0, object.difficult});
      image.width = labels.width;
      image.height = labels.height;
      review_.measure(image, /*in_fractions=*/format_ == yolo);
    } catch (const IoError& error) {
      review_.tolerate(error.what());
      ++result_.skipped_images;
      return;
    }
    name_yolo_objects(entry.labels, labels.objects);
    for (std::size_t at = 0; at < labels.objects.size(); ++at) {
      const NamedBox& object = labels.objects[at];
      const std::optional<Index> label = classes.find(object.name);
      if (!label) classes.refuse_unknown(text(display_name(entry.labels), ": ", object.place), object.name);
      image.objects[at].label = *label;
    }
    for (Index shape = 0; shape < labels.other_shapes; ++shape) other_shapes_.add(entry.labels);
    if (entry.labels.empty()) without_file_.add(image.path);
    result_.images.push_back(std::move(image));
  }

  Path image_of(const Path& file, const ImageLabels& labels, std::size_t place) const {
    Path written = (file.parent_path() / labels.image).lexically_normal();
    const bool is_there = has_picture_extension(written) && is_existing_file(written);
    if (format_ == labelme && is_there && LabelFolder::stem_of(written) == LabelFolder::stem_of(file)) return written;
    const std::vector<Path> found = format_ == cvat
                                        ? folder_.files_called(labels.image, file, cvat_images_[place].second.subset)
                                        : folder_.images_of(file, labels.image);
    if (found.size() > 1) {
      fail<IoError>(display_name(file), ": its image can be ", display_name(found[0]), " or ", display_name(found[1]),
                    "; remove one", format_ == cvat ? "" : ", or give a list file");
    }
    if (!found.empty()) return found.front();
    if (is_there && !lies_below(written, folder_.root())) return written;
    fail<IoError>(display_name(file), ": ", folder_.why_no_image(file, labels.image),
                  labels.embeds_image ? ". The copy in its 'imageData' is not read; save the image beside it" : "");
  }

  /// Only a list can ask for an image twice. Otherwise each set would teach that the other's objects are background.
  void claim(const Path& image, const Path& file) {
    const auto [first, is_new] = owners_.emplace(image.lexically_normal(), file);
    if (is_new) return;
    if (!is_listed_ && first->second == file) {
      fail<IoError>(display_name(file), ": two of its images are both found as ", display_name(image),
                    "; restore the other");
    }
    if (!is_listed_) {
      fail<IoError>(display_name(file), " and ", display_name(first->second), " both label ", display_name(image),
                    "; of two sets of annotations, remove one, or give the ", format_ == cvat ? "file" : "folder",
                    " of one as the list");
    }
    repeated_.add(image);
  }

  void refuse_if_unlabelled() const {
    if (std::ranges::any_of(result_.images, [](const auto& image) { return !image.objects.empty(); })) return;
    if (other_shapes_.count > 0) {
      fail<IoError>(other_shapes_.first,
                    ": the annotations have only points, lines or tags; expected boxes or polygons");
    }
    if (without_file_.count > 0 && without_file_.count == std::ssize(result_.images)) {
      fail<IoError>(display_name(source_), ": none of its ", without_file_.count, " images, such as ",
                    without_file_.first,
                    ", has a .txt file of its name; put those beside the images, or in 'labels' in place of 'images'");
    }
  }

  void note_coverage() {
    NotedCases unlabelled;
    for (const Path& image : is_listed_ ? std::vector<Path>() : folder_.images()) {
      if (is_wanted(folder_.split_of(image)) && !owners_.contains(image.lexically_normal())) unlabelled.add(image);
    }
    const std::string_view word = file_word(format_);
    unlabelled.report(text("Images left out as not yet labelled, since they have no usable ", word, " file"),
                      result_.notes);
    foreign_.report(text(word, " files left out because they are not ", format_name(format_), " annotations"),
                    result_.notes);
    without_file_.report("Listed images without a file of labels, which are taken to show no object", result_.notes);
    other_shapes_.report("Points, lines, tags and ignored regions, which were left out", result_.notes);
    repeated_.report("Repeats of an image, which were kept", result_.notes);
  }

  vision::AnnotationFormat format_;
  LabelFolder folder_;
  FolderReading options_;
  vision::Annotations result_;
  AnnotationReview review_;
  Path source_ = folder_.root();  ///< the list, if there is one
  bool is_listed_ = false;
  std::map<Path, Path> owners_;  ///< the file that labels each image

  YoloConfig config_;
  bool has_keypoints_ = false;
  std::map<std::string, std::vector<Path>> configured_;  ///< its splits that are there
  std::map<Path, YoloNames> yolo_lists_;                 ///< empty if it has names

  std::vector<std::pair<Path, CvatImage>> cvat_images_;
  std::vector<std::string> cvat_classes_;
  std::set<std::string> cvat_used_;
  std::set<std::string> other_subsets_;

  NotedCases foreign_;
  NotedCases repeated_;
  NotedCases other_shapes_;
  NotedCases without_file_;
};

SAMPAN_BODY vision::Annotations read_labelled_folder(const std::filesystem::path& folder,
                                                     vision::AnnotationFormat format, const FolderReading& options) {
  return FolderReader(folder, format, options).read();
}

SAMPAN_BODY std::vector<std::string> labelled_folder_splits(const std::filesystem::path& folder,
                                                            vision::AnnotationFormat format) {
  return FolderReader(folder, format, {}).splits();
}

}  // namespace sampan::detail
