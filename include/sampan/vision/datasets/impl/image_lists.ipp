// The bodies of vision/datasets/image_lists.hpp.
#pragma once

#include <sampan/vision/datasets/image_lists.hpp>

namespace sampan::detail {

/// In ImageSets/Main.
inline bool is_image_set(const std::filesystem::path& list) {
  return lowercased(list.parent_path().native()).ends_with("imagesets/main");
}

SAMPAN_BODY ListEntry entry_for_image(const LabelFolder& folder, const std::filesystem::path& image) {
  const std::vector<std::filesystem::path> found = folder.annotations_of(image);
  if (found.size() == 1) return {found.front(), image};
  if (found.size() > 1) {
    return {.fault = text(display_name(image), " is labelled by both ", display_name(found[0]), " and ",
                          display_name(found[1]), "; remove one set of annotations")};
  }
  if (folder.format() == vision::AnnotationFormat::yolo) return {.image = image};
  return {.fault = text("found no ", file_word(folder.format()), " file for ", display_name(image), " in ",
                        display_name(folder.root()))};
}

SAMPAN_BODY std::optional<ListEntry> ImageList::next() {
  while (const std::optional<std::string_view> raw = lines_.next()) {
    std::string line(trimmed(*raw));
    if (line.empty() || line.starts_with("# ")) continue;
    std::ranges::replace(line, '\\', '/');
    ListEntry entry = parse(line);
    if (std::exchange(is_first_, false) && !entry.fault.empty() && is_header(line)) continue;
    if (!entry.fault.empty()) entry.fault = text(display_name(path_), ": line ", lines_.number(), ": ", entry.fault);
    return entry;
  }
  return std::nullopt;
}

SAMPAN_BODY std::string_view ImageList::unquoted(std::string_view cell) {
  cell = trimmed(cell);
  const bool is_quoted = cell.size() >= 2 && cell.front() == cell.back() && (cell[0] == '"' || cell[0] == '\'');
  return is_quoted ? cell.substr(1, cell.size() - 2) : cell;
}

SAMPAN_BODY bool ImageList::is_header(std::string_view line) {
  constexpr std::array<std::string_view, 15> words{"image",      "img",  "jpg",      "jpeg",  "picture",
                                                   "annotation", "anno", "xml",      "label", "path",
                                                   "file",       "name", "filename", "stem",  "id"};
  std::string word;
  for (const char letter : lowercased(line) + ' ') {
    if (letter >= 'a' && letter <= 'z') {
      word += letter;
      continue;
    }
    if (word.ends_with('s')) word.pop_back();
    if (std::string_view(" \t,;_\"").find(letter) == std::string_view::npos) return false;
    if (!word.empty() && std::ranges::count(words, std::exchange(word, "")) == 0) return false;
  }
  return true;
}

SAMPAN_BODY ListEntry ImageList::parse(std::string_view line) const {
  // Paths can have spaces, so the columns part where an extension ends.
  for (std::size_t at = 1; at < line.size(); ++at) {
    const std::size_t gap = line[at] == ',' || line[at] == ';' ? 1 : space_length(line.substr(at));
    if (gap == 0 || trimmed(line.substr(at + gap)).find_first_of(",;") == 0) continue;
    Path image = unquoted(line.substr(0, at));
    Path labels = unquoted(line.substr(at + gap));
    if (is_labels(image)) std::swap(image, labels);
    if (has_picture_extension(image) && is_labels(labels)) return {located(labels), located(image)};
  }
  ListEntry entry = single(unquoted(line));
  // A class's own list says after each stem whether the image has that class. All the same, it lists every image.
  if (const std::size_t gap = line.find_last_of(" \t"); !entry.fault.empty() && gap != std::string_view::npos) {
    const std::string_view mark = line.substr(gap + 1);
    if (mark == "1" || mark == "+1" || mark == "0" || mark == "-1") return single(unquoted(line.substr(0, gap)));
  }
  return entry;
}

SAMPAN_BODY ListEntry ImageList::single(std::string_view given) const {
  const Path path = Path(given).lexically_normal();
  const bool names_file = is_labels(path) || has_picture_extension(path);
  const Path file = names_file ? located(path) : Path();
  const bool exists = is_existing_file(file);
  if (exists) return is_labels(file) ? ListEntry{file} : entry_for_image(folder_, file);
  // VOC2007's lists do not speak of VOC2012's files.
  const bool is_own_set = is_image_set(path_) && path_.native().starts_with((folder_.root() / "").native());
  const Path within = is_own_set ? path_.parent_path().parent_path().parent_path() : folder_.root();
  const std::vector<Path> found =
      folder_.annotations_called(names_file ? Path(path).replace_extension() : path, within);
  if (found.size() == 1) return {found.front()};
  const std::string_view word = file_word(folder_.format());
  if (found.empty()) {
    return {.fault = text("found no ", word, " file for ", in_quotes(given), " in ", display_name(within),
                          "; expected an annotated image's name, or an image's path and then its ", word, " file's")};
  }
  return {.fault = text(in_quotes(given), " can mean ", display_name(found[0]), " or ", display_name(found[1]),
                        "; give the image's path and then its ", word, " file's")};
}

SAMPAN_BODY ImageList::Path ImageList::located(const Path& given) const {
  for (const Path& base : {folder_.root(), path_.parent_path(), Path()}) {
    if (is_existing_file(base / given)) return tidied(base / given);
  }
  const std::vector<Path> moved = folder_.files_called(given, path_, "");
  return moved.size() == 1 ? moved.front() : tidied(folder_.root() / given);
}

SAMPAN_BODY ImageList::Path ImageList::tidied(const Path& path) {
  Path tidy;
  for (const Path& part : path) {
    if (part != "." || tidy.empty()) tidy /= part;
  }
  return tidy;
}

/// Whether one of a text file's first lines leads to labels, as no README's does.
inline bool looks_like_image_list(const LabelFolder& folder, const std::filesystem::path& path) {
  try {
    ImageList list(folder, path);
    for (int line = 0; line < 5; ++line) {
      const std::optional<ListEntry> entry = list.next();
      if (entry && entry->fault.empty()) return true;
    }
    return false;
  } catch (const IoError&) {
    return false;
  }
}

SAMPAN_BODY std::vector<std::filesystem::path> lists_named(const LabelFolder& folder, const std::string& name) {
  std::vector<std::filesystem::path> image_sets;
  for (const std::filesystem::path& file : folder.texts()) {
    if (lowercased(file.stem().native()) != lowercased(name)) continue;
    if (file == folder.root() / file.filename()) return {file};
    if (is_image_set(file)) image_sets.push_back(file);
  }
  return image_sets;
}

SAMPAN_BODY std::vector<std::string> split_names_in(const LabelFolder& folder) {
  std::vector<std::string> names;
  for (const std::filesystem::path& file : folder.texts()) {
    const std::string name = file.stem().native();
    if (is_image_set(file)) {
      const std::size_t cut = name.rfind('_');
      if (cut != std::string::npos && is_existing_file(file.parent_path() / (name.substr(cut + 1) + ".txt"))) continue;
      names.push_back(name);
    } else if (file == folder.root() / file.filename() && looks_like_image_list(folder, file)) {
      names.push_back(name);
    }
  }
  for (const std::filesystem::path& labels : folder.annotations()) names.push_back(folder.split_of(labels));
  std::erase(names, "");
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace sampan::detail
