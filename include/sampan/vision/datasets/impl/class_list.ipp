// The bodies of vision/datasets/class_list.hpp.
#pragma once

#include <sampan/vision/datasets/class_list.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string tidy_class_name(std::string_view given) {
  std::string name;
  for (std::string_view rest = trimmed(given); !rest.empty();) {
    const std::size_t gap = space_length(rest);
    if (gap == 0 || !name.ends_with(' ')) name += gap > 0 ? ' ' : rest[0];
    rest.remove_prefix(std::max<std::size_t>(gap, 1));
  }
  return name;
}

SAMPAN_BODY bool is_background_name(std::string_view name) {
  const std::string lower = lowercased(name);
  return lower == "background" || lower == "_background_" || lower == "__background__";
}

SAMPAN_BODY bool put_background_first(std::vector<std::string>& names) {
  const auto found = std::find_if(names.begin(), names.end(), is_background_name);
  if (found == names.end()) {
    names.insert(names.begin(), "background");
    return true;
  }
  std::rotate(names.begin(), found, found + 1);
  return found != names.begin();
}

SAMPAN_BODY std::string quoted_names(const std::vector<std::string>& names) {
  std::string all;
  for (std::size_t at = 0; at < std::min<std::size_t>(names.size(), 10); ++at) {
    all += text(at > 0 ? ", " : "", in_quotes(names[at]));
  }
  return names.size() > 10 ? text(all, " and ", names.size() - 10, " more") : all;
}

SAMPAN_BODY std::vector<std::string> class_names_in(const std::filesystem::path& path) {
  const bool is_label_map = lowercased(path.filename().native()) == "labelmap.txt";
  io::LineReader lines(path);
  std::vector<std::string> names;
  std::map<std::string, Index> first_lines;
  while (const std::optional<std::string_view> line = lines.next()) {
    const std::string name = tidy_class_name(is_label_map ? line->substr(0, line->find(':')) : *line);
    if (name.empty() || name.starts_with("# ") || (is_label_map && name.starts_with('#'))) continue;
    if (const auto [first, is_new] = first_lines.emplace(name, lines.number()); !is_new) {
      lines.refuse_at(lines.number(), "the class ", in_quotes(name), " is already on line ", first->second);
    }
    names.push_back(name);
  }
  if (std::ranges::all_of(names, is_background_name)) lines.refuse_file("it names no class; expected one name a line");
  return names;
}

SAMPAN_BODY ClassLabels::ClassLabels(std::vector<std::string> names, std::string origin)
    : names_(std::move(names)), origin_(std::move(origin)) {
  put_background_first(names_);
  for (const std::string& name : names_) {
    if (!labels_.emplace(tidy_class_name(name), std::ssize(labels_)).second) {
      fail<ValueError>("the class ", in_quotes(name), " is twice in ", origin_);
    }
  }
}

SAMPAN_BODY std::optional<Index> ClassLabels::find(const std::string& name) const {
  if (is_background_name(name)) return 0;
  const auto found = labels_.find(name);
  return found != labels_.end() ? std::optional(found->second) : std::nullopt;
}

SAMPAN_BODY void ClassLabels::refuse_unknown(const std::string& place, const std::string& name) const {
  const std::string lower = lowercased(name.substr(0, 200));
  const auto distance = [&](const std::string& known) { return edit_distance(lower, lowercased(known)); };
  fail<IoError>(place, ": the class ", in_quotes(name), " is not in ", origin_, "; the nearest is ",
                in_quotes(std::ranges::min(names_, {}, distance)), ". Correct the name, or add the class");
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY std::vector<std::string> read_class_list(const std::filesystem::path& path) {
  std::vector<std::string> names = detail::class_names_in(path);
  detail::put_background_first(names);
  return names;
}

}  // namespace sampan::vision
