// JSON settings, read so that every complaint names the file and the key.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <sampan/io/files/line_reader.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Insertions, deletions and replacements.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// One object of a file. A key whose value is null counts as absent.
class JsonConfig {
 public:
  using Json = nlohmann::json;
  using Names = std::initializer_list<std::string_view>;

  static constexpr std::size_t largest_file = std::size_t{16} << 20;
  static constexpr int deepest = 64;

  /// Comments are allowed.
  static JsonConfig read(const std::filesystem::path& path);

  static JsonConfig parse(std::string_view content, const std::string& origin);

  /// Call it first, so that a misspelt key is named, and not the one that it leaves missing. Keys that start with an
  /// underscore, and "comment", are notes.
  const JsonConfig& allow_only(Names known) const;

  bool has(const std::string& key) const { return object_->contains(key) && !object_->at(key).is_null(); }
  std::vector<std::string> keys() const;
  JsonConfig child(const std::string& key) const;

  // Without a fallback, the key must be there.

  Index whole(const std::string& key, Index least, std::optional<Index> fallback = {},
              Index most = Index{1} << 53) const;

  std::vector<Index> wholes(const std::string& key) const;

  /// From zero up to, but without, `limit`.
  double real(const std::string& key, std::optional<double> fallback = {}, double limit = HUGE_VAL) const;

  bool flag(const std::string& key, bool fallback) const;
  std::string string(const std::string& key) const;
  /// An absent list is empty.
  std::vector<std::string> strings(const std::string& key) const;

  /// The place of the value among `names`, whatever its case.
  std::size_t choice(const std::string& key, Names names) const { return place_among(names, string(key), key, ""); }

  /// The same for each item of a list. An absent one is empty.
  std::vector<std::size_t> choices(const std::string& key, Names names) const;

  /// Windows's separators become slashes, unless the path exists as it is.
  std::filesystem::path path(const std::string& key) const;

  const Json& at(const std::string& key) const;

  template <class... Pieces>
  [[noreturn]] void refuse(const std::string& key, const Pieces&... pieces) const {
    fail<IoError>(origin_, ": ", in_quotes(prefix_ + key), " ", pieces...);
  }

 private:
  JsonConfig(std::shared_ptr<const Json> object, std::string origin, std::string prefix);

  static std::string shown(const Json& value) { return printable(value.dump(), 60); }

  /// 1e3 and 64.0 are.
  static bool is_whole(const Json& value, Index least, Index most);

  std::size_t place_among(Names names, const std::string& given, const std::string& key, const char* form) const;
  [[noreturn]] void mistyped(const std::string& key, const std::string& wanted) const;

  std::shared_ptr<const Json> object_;
  std::string origin_;
  std::string prefix_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/files/impl/json_config.ipp>
#endif
