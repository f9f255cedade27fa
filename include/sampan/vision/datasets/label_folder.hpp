// What a folder of labelled images holds, and which image belongs to which file of labels.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <sampan/vision/datasets/annotation_format.hpp>
#include <string>
#include <vector>

namespace sampan::detail {

bool is_existing_file(const std::filesystem::path& path);

/// Whether `file` is in `folder` or below it, going by the paths alone.
bool lies_below(const std::filesystem::path& file, const std::filesystem::path& folder);

class LabelFolder {
 public:
  using Path = std::filesystem::path;
  using Paths = std::vector<Path>;

  LabelFolder(Path root, vision::AnnotationFormat format);

  const Path& root() const { return root_; }
  vision::AnnotationFormat format() const { return format_; }
  /// The files that may be of that format.
  const Paths& annotations() const { return annotations_; }
  /// The other .txt files, among which are the lists.
  const Paths& texts() const { return texts_; }
  /// The .yaml, .yml and .data files.
  const Paths& configs() const { return configs_; }
  /// The one nearest to the root comes first.
  const Paths& class_lists() const { return class_lists_; }

  Paths images() const;

  /// Forgets the annotations that are not below `folder`, unless none is. Tells whether any is.
  bool keep_annotations_below(const Path& folder);

  /// The innermost folder below the root that is named like a split, or nothing.
  std::string split_of(const Path& file) const;

  /// Those below `within` that are called `stem`, which may start with folders.
  Paths annotations_called(const std::string& stem, const Path& within) const;

  /// The nearest annotations with the image's stem.
  Paths annotations_of(const Path& image) const;

  /// The nearest images with the file's stem, or else with the name that is written in it. Names are tried second
  /// because files are renamed and copied without it being changed.
  Paths images_of(const Path& annotation, const std::string& written) const;

  /// Why images_of finds none.
  std::string why_no_image(const Path& annotation, const std::string& written) const;

  /// The images or annotations that a path from another machine can mean: those with its name, and with most of its
  /// last folders; and of these the nearest to the file that has the path. None is of another split than `split`.
  Paths files_called(const Path& given, const Path& from, const std::string& split) const;

  /// In lower case, as Windows compares names. That of cat.jpg.xml is "cat".
  static std::string stem_of(const Path& file);

  static Paths nearest(const Paths& files, const Path& to);

 private:
  using ByStem = std::map<std::string, Paths>;

  static const Paths& lookup(const ByStem& files, const std::string& stem) {
    static const Paths none;
    const auto found = files.find(stem);
    return found != files.end() ? found->second : none;
  }

  std::optional<std::size_t> class_list_rank(const Path& file) const;
  bool is_yolo_labels(const Path& text) const;
  void index_annotations();

  Path root_;
  vision::AnnotationFormat format_;
  Paths annotations_;
  Paths texts_;
  Paths configs_;
  Paths class_lists_;
  ByStem annotations_by_stem_;
  ByStem images_;
  ByStem others_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/label_folder.ipp>
#endif
