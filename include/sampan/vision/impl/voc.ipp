// The bodies of vision/voc.hpp.
#pragma once

#include <sampan/vision/datasets/voc_lists.hpp>
#include <sampan/vision/datasets/voc_xml.hpp>
#include <sampan/vision/voc.hpp>

namespace sampan::detail {

class VocReader {
 public:
  using Path = std::filesystem::path;

  VocReader(const Path& folder, vision::VocOptions options)
      : folder_(folder),
        options_(std::move(options)),
        review_(result_, options_.skip_bad_files, options_.check_images) {}

  vision::Annotations read() && {
    const std::vector<VocEntry> entries = choose_entries();
    const ClassLabels labels = choose_classes(entries);
    result_.classes = labels.names();
    result_.category_ids.resize(result_.classes.size());
    std::iota(result_.category_ids.begin(), result_.category_ids.end(), 0);
    for (std::size_t place = 0; place < entries.size(); ++place) add(entries[place], static_cast<Index>(place), labels);
    review_.finish(source_);
    note_coverage();
    return std::move(result_);
  }

 private:
  std::vector<VocEntry> choose_entries() {
    const std::string& wanted = options_.list;
    std::vector<VocEntry> entries;
    for (const Path& path : list_files()) {
      source_ = path;
      VocList list(folder_, path);
      while (std::optional<VocEntry> entry = list.next()) entries.push_back(std::move(*entry));
      is_listed_ = true;
    }
    if (is_listed_) return entries;
    for (const Path& xml : folder_.annotations()) {
      if (wanted.empty() || folder_.split_of(xml) == lowercased(wanted)) entries.push_back({xml});
    }
    if (!entries.empty()) return entries;
    if (folder_.annotations().empty()) {
      fail<IoError>(display_name(source_),
                    ": found no XML file in it; Pascal VOC has one for each image. Export YOLO's or other labels as "
                    "Pascal VOC or COCO");
    }
    const std::vector<std::string> splits = voc_split_names(folder_);
    fail<IoError>(display_name(source_), ": found no list file or split called ", in_quotes(wanted), "; ",
                  splits.empty() ? "it has no splits, so name none to read every image"
                                 : "its splits are " + quoted_names(splits));
  }

  std::vector<Path> list_files() const {
    if (options_.list.empty()) return {};
    std::string path = options_.list;
    std::ranges::replace(path, '\\', '/');
    if (is_existing_file(folder_.root() / path)) return {folder_.root() / path};
    // A split's name comes before a file that happens to lie in the working directory.
    std::vector<Path> lists = voc_lists_named(folder_, path);
    if (lists.empty() && is_existing_file(path)) return {path};
    if (lists.empty() && path.ends_with(".txt")) return voc_lists_named(folder_, path.substr(0, path.size() - 4));
    return lists;
  }

  ClassLabels choose_classes(const std::vector<VocEntry>& entries) {
    if (!options_.classes.empty()) return {options_.classes, "the classes that were given"};
    if (const std::optional<Path> list = folder_.class_list()) {
      std::vector<std::string> names = class_names_in(*list);
      if (put_background_first(names)) {
        result_.notes.push_back(
            text(display_name(*list), " does not start with the background, so that was put first."));
      }
      return {std::move(names), display_name(*list)};
    }
    return {derive_classes(entries), "the folder's classes"};
  }

  /// From all the folder's files, so that every split has the same labels.
  std::vector<std::string> derive_classes(const std::vector<VocEntry>& entries) {
    std::set<Path> files(folder_.annotations().begin(), folder_.annotations().end());
    for (const VocEntry& entry : entries) files.insert(entry.xml);
    std::set<std::string> found;
    for (const Path& file : files) {
      try {
        for (VocObject& object : VocXml(file).objects()) found.insert(std::move(object.name));
      } catch (const IoError&) {
        continue;  // It is reported when its own split is read.
      }
    }
    std::vector<std::string> names(found.begin(), found.end());
    std::erase_if(names, is_background_name);
    result_.notes.push_back(text("There is no label list, so the classes were derived from the XML files: ",
                                 names.empty() ? "none" : quoted_names(names), "."));
    std::map<std::string, std::string> spellings;
    for (const std::string& name : names) {
      if (const auto [other, is_new] = spellings.emplace(lowercased(name), name); !is_new) {
        result_.notes.push_back(
            text(in_quotes(other->second), " and ", in_quotes(name), " differ only in case, and are two classes."));
      }
    }
    return names;
  }

  void add(const VocEntry& entry, Index place, const ClassLabels& labels) {
    vision::AnnotatedImage image{.path = entry.image, .id = place, .objects = {}};
    std::optional<VocObject> unknown;
    try {
      if (!entry.fault.empty()) throw IoError(entry.fault);
      const VocXml xml(entry.xml);
      if (!is_listed_ && !xml.is_annotation() && folder_.images_of(entry.xml, "").empty()) {
        foreign_.add(entry.xml);
        return;
      }
      for (const VocObject& object : xml.objects()) {
        const std::optional<Index> label = labels.find(object.name);
        if (!label && !unknown) unknown = object;
        image.objects.push_back({object.box, label.value_or(0), object.difficult});
      }
      if (image.path.empty()) image.path = image_of(entry.xml, xml.image_name());
      if (++mentions_[image.path] > 1) repeated_.add(image.path);
      image.width = xml.declared("width");
      image.height = xml.declared("height");
      review_.measure(image);
    } catch (const IoError& error) {
      review_.tolerate(error.what());
      ++result_.skipped_images;
      return;
    }
    if (unknown) labels.refuse_unknown(text(display_name(entry.xml), ": line ", unknown->line), unknown->name);
    result_.images.push_back(std::move(image));
  }

  Path image_of(const Path& xml, const std::string& written_name) const {
    const std::vector<Path> found = folder_.images_of(xml, written_name);
    if (found.empty()) {
      fail<IoError>(display_name(xml), ": its image is missing; found no JPEG or PNG file for it called ",
                    in_quotes(xml.stem().native()), written_name.empty() ? "" : " or " + in_quotes(written_name),
                    " in ", display_name(folder_.root()));
    }
    if (found.size() > 1) {
      fail<IoError>(display_name(xml), ": its image can be ", display_name(found[0]), " or ", display_name(found[1]),
                    "; remove one, or give a list file");
    }
    return found.front();
  }

  void note_coverage() {
    NotedCases unlabelled;
    for (const Path& image : is_listed_ ? std::vector<Path>() : folder_.images()) {
      const bool is_wanted = options_.list.empty() || folder_.split_of(image) == lowercased(options_.list);
      if (is_wanted && !mentions_.contains(image)) unlabelled.add(image);
    }
    unlabelled.report("Images left out as not yet labelled, since they have no usable XML file", result_.notes);
    foreign_.report("XML files left out because they are not Pascal VOC annotations", result_.notes);
    repeated_.report("Repeats of an image, which were kept", result_.notes);
  }

  VocFolder folder_;
  vision::VocOptions options_;
  vision::Annotations result_;
  AnnotationReview review_;
  Path source_ = folder_.root();  ///< the list, if there is one
  bool is_listed_ = false;
  std::map<Path, Index> mentions_;
  NotedCases foreign_;
  NotedCases repeated_;
};

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY Annotations read_voc(const std::filesystem::path& folder, const VocOptions& options) {
  return detail::VocReader(folder, options).read();
}

SAMPAN_BODY std::vector<std::string> voc_splits(const std::filesystem::path& folder) {
  return detail::voc_split_names(detail::VocFolder(folder));
}

}  // namespace sampan::vision
