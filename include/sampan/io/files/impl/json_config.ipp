// The bodies of io/files/json_config.hpp.
#pragma once

#include <sampan/io/files/json_config.hpp>

namespace sampan::detail {

SAMPAN_BODY std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

SAMPAN_BODY JsonConfig JsonConfig::read(const std::filesystem::path& path) {
  io::LineReader lines(path);
  std::string content;
  while (const std::optional<std::string_view> line = lines.next()) {
    content.append(*line).append("\n");
    if (content.size() > largest_file) lines.refuse_file("a config cannot be larger than ", largest_file >> 20, " MiB");
  }
  return parse(content, display_name(path));
}

SAMPAN_BODY JsonConfig JsonConfig::parse(std::string_view content, const std::string& origin) {
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest) fail<IoError>(origin, ": it is nested more than ", deepest, " deep");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second) {
      fail<IoError>(origin, ": the key ", in_quotes(parsed.get<std::string>()), " is given twice");
    }
    return true;
  };
  try {
    const auto root = std::make_shared<const Json>(Json::parse(content, watch, true, true));
    if (!root->is_object()) fail<IoError>(origin, ": needs a JSON object, but it holds ", shown(*root));
    return {root, origin, ""};
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    fail<IoError>(origin, ": it is not valid JSON: ", printable(reason.substr(reason.find("] ") + 2)));
  }
}

SAMPAN_BODY const JsonConfig& JsonConfig::allow_only(Names known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::count(known, key) > 0 || key.starts_with('_') || key == "comment") continue;
    const auto distance = [&](std::string_view name) { return edit_distance(lowercased(key.substr(0, 100)), name); };
    refuse(key, "is no key that is known; the nearest is '", std::ranges::min(known, {}, distance), "'");
  }
  return *this;
}

SAMPAN_BODY std::vector<std::string> JsonConfig::keys() const {
  std::vector<std::string> all;
  for (const auto& item : object_->items()) all.push_back(item.key());
  return all;
}

SAMPAN_BODY JsonConfig JsonConfig::child(const std::string& key) const {
  if (!at(key).is_object()) mistyped(key, "an object");
  return {{object_, &at(key)}, origin_, prefix_ + key + '.'};
}

SAMPAN_BODY Index JsonConfig::whole(const std::string& key, Index least, std::optional<Index> fallback,
                                    Index most) const {
  if (fallback && !has(key)) return *fallback;
  if (!is_whole(at(key), least, most)) mistyped(key, text("a whole number from ", least, " to ", most));
  return at(key).get<Index>();
}

SAMPAN_BODY std::vector<Index> JsonConfig::wholes(const std::string& key) const {
  const auto fits = [](const Json& item) { return is_whole(item, -(Index{1} << 53), Index{1} << 53); };
  if (!at(key).is_array() || !std::all_of(at(key).begin(), at(key).end(), fits))
    mistyped(key, "a list of whole numbers");
  return at(key).get<std::vector<Index>>();
}

SAMPAN_BODY double JsonConfig::real(const std::string& key, std::optional<double> fallback, double limit) const {
  if (fallback && !has(key)) return *fallback;
  if (!at(key).is_number() || !(at(key).get<double>() >= 0 && at(key).get<double>() < limit)) {
    mistyped(key, limit == HUGE_VAL ? "a number, 0 or more" : text("a number from 0 to below ", limit));
  }
  return at(key).get<double>();
}

SAMPAN_BODY bool JsonConfig::flag(const std::string& key, bool fallback) const {
  if (!has(key)) return fallback;
  if (!at(key).is_boolean() && !is_whole(at(key), 0, 1)) mistyped(key, "true, false, 1 or 0");
  return at(key).is_boolean() ? at(key).get<bool>() : at(key) == 1;
}

SAMPAN_BODY std::string JsonConfig::string(const std::string& key) const {
  if (!at(key).is_string()) mistyped(key, "a string");
  return at(key).get<std::string>();
}

SAMPAN_BODY std::vector<std::string> JsonConfig::strings(const std::string& key) const {
  if (!has(key)) return {};
  const auto is_string = [](const Json& item) { return item.is_string(); };
  if (!at(key).is_array() || !std::all_of(at(key).begin(), at(key).end(), is_string))
    mistyped(key, "a list of strings");
  return at(key).get<std::vector<std::string>>();
}

SAMPAN_BODY std::vector<std::size_t> JsonConfig::choices(const std::string& key, Names names) const {
  std::vector<std::size_t> places;
  if (!has(key)) return places;
  if (!at(key).is_array()) mistyped(key, "a list");
  for (const Json& item : at(key)) {
    places.push_back(place_among(names, item.is_string() ? item.get<std::string>() : "", key, "a list, each item "));
  }
  return places;
}

SAMPAN_BODY std::filesystem::path JsonConfig::path(const std::string& key) const {
  std::string given(trimmed(string(key)));
  if (given.empty()) mistyped(key, "a path");
  if (std::ranges::any_of(given, [](unsigned char letter) { return letter < ' '; })) {
    refuse(key, "has a control character; in JSON, write a backslash twice, or a slash instead");
  }
  std::error_code ignored;
  if (!std::filesystem::exists(path_of(given), ignored)) std::ranges::replace(given, '\\', '/');
  return path_of(given);
}

SAMPAN_BODY const JsonConfig::Json& JsonConfig::at(const std::string& key) const {
  if (!has(key)) refuse(key, "is missing");
  return object_->at(key);
}

SAMPAN_BODY JsonConfig::JsonConfig(std::shared_ptr<const Json> object, std::string origin, std::string prefix)
    : object_(std::move(object)), origin_(std::move(origin)), prefix_(std::move(prefix)) {}

SAMPAN_BODY bool JsonConfig::is_whole(const Json& value, Index least, Index most) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::floor(number) && number >= static_cast<double>(least) && number <= static_cast<double>(most);
}

SAMPAN_BODY std::size_t JsonConfig::place_among(Names names, const std::string& given, const std::string& key,
                                                const char* form) const {
  const auto* const found = std::ranges::find(names, lowercased(trimmed(given)), lowercased);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  std::string all;
  for (const std::string_view name : names) all.append(all.empty() ? "one of " : ", ").append(name);
  mistyped(key, form + all);
}

SAMPAN_BODY void JsonConfig::mistyped(const std::string& key, const std::string& wanted) const {
  refuse(key, "must be ", wanted, ", but it is ", shown(at(key)));
}

}  // namespace sampan::detail
