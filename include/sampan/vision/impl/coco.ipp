// The bodies of vision/coco.hpp.
#pragma once

#include <sampan/vision/coco.hpp>
#include <sampan/vision/datasets/coco_records.hpp>
#include <sampan/vision/datasets/label_folder.hpp>
#include <sampan/vision/datasets/split_folders.hpp>

namespace sampan::detail {

/// Builds the result in place: a second copy of the boxes would outgrow a file that has no polygons.
class CocoReader {
 public:
  using Path = std::filesystem::path;

  CocoReader(Path path, vision::CocoOptions options)
      : path_(std::move(path)),
        options_(std::move(options)),
        review_(result_, options_.skip_bad_files, options_.check_images, options_.image) {}

  vision::Annotations read() && {
    const std::vector<std::string> lists = CocoRecordStream::read(path_, CocoRecordStream::Kind::instances,
                                                                  [&](const CocoRecord& record) { add(record); });
    for (const char* needed : {"images", "categories"}) {
      if (std::ranges::count(lists, needed) == 0) {
        const FileKind kind = kind_of_file(path_);
        if (!kind.unread.empty()) fail<IoError>(name_, ": ", unread_format_reason(kind.unread));
        fail<IoError>(name_, ": it has no '", needed, "'; expected COCO's instances format");
      }
    }
    if (std::ranges::count(lists, "annotations") == 0) result_.notes.push_back(name_ + " has no 'annotations'.");
    decltype(places_)().swap(places_);
    std::ranges::sort(result_.images, {}, &vision::AnnotatedImage::id);
    choose_classes();
    locate_images();
    for (vision::AnnotatedImage& image : result_.images) complete(image);
    result_.skipped_images += static_cast<Index>(
        std::erase_if(result_.images, [&](const vision::AnnotatedImage& image) { return faulty_.contains(image.id); }));
    review_.finish(path_);
    return std::move(result_);
  }

 private:
  struct Category {
    std::string name;
    std::string parent;
    Index place = 0;
    Index label = 0;
  };

  std::string shown(std::int64_t id) const { return printable(written_coco_id(id, result_.text_ids)); }

  void add(const CocoRecord& record) {
    if (record.list == "categories") return add_category(record);
    const bool is_image = record.list == "images";
    std::optional<std::int64_t> id;
    try {
      id = ids_.of(record, is_image ? "id" : "image_id");
      is_image ? describe(image_with(*id), record) : add_object(image_with(*id), record);
    } catch (const IoError& error) {
      review_.tolerate(error.what());
      // The whole image goes, or an object without its box would be learnt as background.
      if (id) {
        faulty_.insert(*id);
      } else {
        ++(is_image ? result_.skipped_images : result_.dropped_boxes);
      }
    }
  }

  void add_category(const CocoRecord& record) {
    const nlohmann::json& parent = record.at("supercategory");
    const Category category{tidy_class_name(record.name("name")),
                            tidy_class_name(parent.is_string() ? parent.get<std::string>() : ""), record.place};
    const auto [first, is_new] = categories_.emplace(ids_.of(record, "id"), category);
    if (!is_new && first->second.name != category.name) {
      record.refuse("the id ", shown(first->first), " already belongs to ", in_quotes(first->second.name));
    }
  }

  /// Annotations can come before their image.
  vision::AnnotatedImage& image_with(std::int64_t id) {
    const auto [place, is_new] = places_.try_emplace(id, result_.images.size());
    if (is_new) result_.images.emplace_back().id = id;
    return result_.images[place->second];
  }

  void describe(vision::AnnotatedImage& image, const CocoRecord& record) const {
    if (!image.path.empty())
      record.refuse("the id ", shown(image.id), " already belongs to ", display_name(image.path));
    std::string name = record.name("file_name");
    std::ranges::replace(name, '\\', '/');
    image.path = name;
    image.width = record.has("width") ? record.whole("width") : 0;
    image.height = record.has("height") ? record.whole("height") : 0;
  }

  /// Until the categories are known, an object's label is its category's id.
  void add_object(vision::AnnotatedImage& image, const CocoRecord& record) {
    vision::Object object{
        .box = record.box(), .label = ids_.of(record, "category_id"), .crowd = record.flag("iscrowd")};
    // Tools that draw only boxes write a zero.
    if (record.has("area") && record.real("area") > 0) object.area = record.real("area");
    used_.insert(object.label);
    std::vector<vision::Object>& objects = image.objects;
    if (objects.size() == objects.capacity()) objects.reserve(objects.size() + objects.size() / 16 + 1);
    objects.push_back(object);
  }

  /// Roboflow heads its categories with one that only groups the others.
  bool is_heading(std::int64_t id, const Category& category) const {
    const auto is_child = [&](const auto& other) { return other.first != id && other.second.parent == category.name; };
    return id == 0 && category.parent == "none" && !used_.contains(id) && std::ranges::any_of(categories_, is_child);
  }

  void choose_classes() {
    std::map<std::pair<bool, std::int64_t>, std::string> ordered;
    std::set<std::string> seen;
    for (auto entry = categories_.begin(); entry != categories_.end();) {
      auto& [id, category] = *entry;
      if (is_heading(id, category)) {
        result_.notes.push_back(
            text("The category ", in_quotes(category.name), " only groups the others, and is no class."));
        entry = categories_.erase(entry);
        continue;
      }
      while (!seen.insert(category.name).second) {
        category.name += text(" (", shown(id), ")");
        result_.notes.push_back(text("Two categories share a name, so one is called ", in_quotes(category.name), "."));
      }
      // Texts have no order but the file's.
      const bool is_text = result_.text_ids.contains(id);
      if (!is_background_name(category.name)) ordered[{is_text, is_text ? category.place : id}] = category.name;
      ++entry;
    }
    std::vector<std::string> names;
    names.reserve(ordered.size());
    for (const auto& [order, name] : ordered) names.push_back(name);
    if (names.empty()) fail<IoError>(name_, ": 'categories' names no class");
    const ClassLabels labels(options_.classes.empty() ? names : options_.classes, "the classes that were given");
    result_.classes = labels.names();
    result_.category_ids.assign(result_.classes.size(), vision::no_category);
    for (auto& [id, category] : categories_) {
      const std::optional<Index> label = labels.find(category.name);
      if (!label && used_.contains(id)) labels.refuse_unknown(text(name_, ": category ", shown(id)), category.name);
      category.label = label.value_or(0);
      if (category.label > 0) result_.category_ids[static_cast<std::size_t>(category.label)] = id;
    }
  }

  Path folder_above() const {
    const Path beside = path_.parent_path();
    return beside.has_filename() && beside.filename() != "." && beside.filename() != ".." ? beside.parent_path()
                                                                                          : beside / "..";
  }

  /// Of the usual places, the one that has most of the first images.
  Path find_image_folder() const {
    const Path beside = path_.parent_path();
    const Path above = folder_above();
    const std::string stem = (path_.extension() == ".gz" ? path_.stem() : path_).stem().native();
    std::vector<Path> places;
    // A split's own folder comes first, since splits can use the same names.
    for (const std::string& split : {stem.substr(stem.find('_') + 1), stem.substr(stem.rfind('_') + 1), stem}) {
      places.insert(places.end(), {above / split, beside / split, above / "images" / split, beside / "images" / split});
    }
    places.insert(places.end(), {beside, beside / "images", beside / "data", beside / "JPEGImages", above / "images",
                                 above / "JPEGImages", above});
    std::vector<Path> names;
    for (const vision::AnnotatedImage& image : result_.images) {
      if (!image.path.empty() && names.size() < 100) names.emplace_back(image.path);
    }
    const auto images_in = [&](const Path& place) {
      std::error_code ignored;
      return std::ranges::count_if(names, [&](const Path& name) { return is_regular_file(place / name, ignored); });
    };
    const Path best = std::ranges::max(places, {}, images_in);
    return images_in(best) > 0 ? best : beside;
  }

  void locate_images() {
    const Path folder = options_.image_folder.empty() ? find_image_folder() : options_.image_folder;
    std::vector<std::pair<vision::AnnotatedImage*, std::string>> lost;
    for (vision::AnnotatedImage& image : result_.images) {
      if (image.path.empty()) continue;
      const Path path = folder / image.path;
      if (!is_existing_file(path)) lost.emplace_back(&image, std::move(image.path));
      // A copy has no spare room.
      image.path = path.c_str();
    }
    if (lost.empty()) return;
    const std::size_t found = search_for(lost);
    if (found == 0 && lost.size() == result_.images.size() && options_.check_images && options_.image_folder.empty()) {
      fail<IoError>(name_, ": found its images, such as ", in_quotes(lost.front().second),
                    ", in no folder beside it or near it; give their folder as image_folder");
    }
  }

  /// Looks through the data set's folder for images whose paths are from another machine. Tells how many it found.
  std::size_t search_for(const std::vector<std::pair<vision::AnnotatedImage*, std::string>>& lost) {
    const std::string own = lowercased(path_.parent_path().filename().native());
    const bool has_only_labels =
        own.find("annot") != std::string::npos || own.starts_with("label") || own.starts_with("json");
    Path root = options_.image_folder;
    if (root.empty()) root = has_only_labels ? folder_above() : path_.parent_path();
    std::optional<LabelFolder> folder;
    try {
      folder.emplace(root.empty() ? "." : root, vision::AnnotationFormat::coco);
    } catch (const IoError&) {
      return 0;  // Each image is reported as it is read.
    }
    const std::string named = split_in_name(path_.stem().native());
    // One file does not stand in for two images.
    std::map<Path, Index> claims;
    std::vector<std::vector<Path>> candidates;
    for (const auto& [image, written] : lost) {
      candidates.push_back(folder->files_called(written, path_, named.empty() ? folder->split_of(path_) : named));
      if (candidates.back().size() == 1) ++claims[candidates.back().front().lexically_normal()];
    }
    for (const vision::AnnotatedImage& image : result_.images) {
      if (const auto claim = claims.find(Path(image.path).lexically_normal()); claim != claims.end()) ++claim->second;
    }
    std::size_t found = 0;
    for (std::size_t at = 0; at < lost.size(); ++at) {
      const std::vector<Path>& files = candidates[at];
      if (files.empty()) continue;
      ++found;
      if (files.size() == 1 && claims[files.front().lexically_normal()] == 1) {
        lost[at].first->path = files.front();
      } else if (options_.check_images && faulty_.insert(lost[at].first->id).second) {
        review_.tolerate(text(name_, ": the image ", in_quotes(lost[at].second), " can be ", display_name(files[0]),
                              files.size() > 1 ? " or " + display_name(files[1]) : ", but so can another",
                              "; correct its 'file_name'"));
      }
    }
    return found;
  }

  void complete(vision::AnnotatedImage& image) {
    if (faulty_.contains(image.id)) return;
    try {
      if (image.path.empty()) {
        fail<IoError>(name_, ": an annotation has the image_id ", shown(image.id), ", which is not in 'images'");
      }
      for (vision::Object& object : image.objects) {
        const auto category = categories_.find(object.label);
        if (category == categories_.end()) {
          fail<IoError>(name_, ": an annotation of image ", shown(image.id), " has the category_id ",
                        shown(object.label), ", which is not in 'categories'");
        }
        object.label = category->second.label;
      }
      review_.measure(image);
    } catch (const IoError& error) {
      review_.tolerate(error.what());
      faulty_.insert(image.id);
    }
  }

  Path path_;
  std::string name_ = display_name(path_);
  vision::CocoOptions options_;
  vision::Annotations result_;
  AnnotationReview review_;
  CocoIds ids_{result_.text_ids};
  std::unordered_map<std::int64_t, std::size_t> places_;  ///< of the images, by id
  std::map<std::int64_t, Category> categories_;
  std::set<std::int64_t> used_;    ///< categories with an annotation
  std::set<std::int64_t> faulty_;  ///< images to be skipped
};

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY Annotations read_coco(const std::filesystem::path& path, const CocoOptions& options) {
  return detail::CocoReader(path, options).read();
}

}  // namespace sampan::vision
