// Streams the flat records of a COCO file, so that its size does not matter.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <istream>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/vision/detection/box.hpp>
#include <streambuf>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

/// One item of a list, with only the keys that boxes need. A getter throws IoError, naming the item and the key.
struct CocoRecord {
  using Json = nlohmann::json;
  static constexpr std::array<std::string_view, 12> keys{"id",    "image_id", "category_id", "bbox",
                                                         "area",  "iscrowd",  "score",       "file_name",
                                                         "width", "height",   "name",        "supercategory"};

  std::string file;
  std::string list;  ///< empty in a results file, which is one list
  Index place = -1;
  std::array<Json, keys.size()> values;

  const Json& at(std::string_view key) const;
  bool has(std::string_view key) const { return !at(key).is_null(); }

  std::int64_t whole(std::string_view key) const;
  double real(std::string_view key) const;
  bool flag(std::string_view key) const;

  /// Without spaces around it. A class can be named by a number.
  std::string name(std::string_view key) const;

  vision::Box box() const;

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail<IoError>(file, ": ", list, "[", place, "]: ", pieces...);
  }

 private:
  static std::optional<double> number_in(const Json& value);
  [[noreturn]] void mistyped(std::string_view key, const char* wanted) const;
};

/// Gives each id that is a text a number, far below those that files have.
class CocoIds {
 public:
  /// `texts` has them by number. It gains the new ones, and must outlive this.
  explicit CocoIds(std::map<std::int64_t, std::string>& texts);

  std::int64_t of(const CocoRecord& record, std::string_view key);

 private:
  std::map<std::int64_t, std::string>& texts_;
  std::map<std::string, std::int64_t> numbers_;
};

/// As JSON.
std::string written_coco_id(std::int64_t id, const std::map<std::int64_t, std::string>& texts);

/// Hands over each item of "images", "annotations" and "categories", or of the one list that a results file is.
class CocoRecordStream {
 public:
  using Json = nlohmann::json;
  using Receiver = std::function<void(const CocoRecord&)>;
  enum class Kind { instances, results };
  static constexpr int deepest = 64;

  /// Gives the names of the lists that it found.
  static std::vector<std::string> read(const std::filesystem::path& path, Kind kind, Receiver receiver);

  // The SAX interface of nlohmann/json.
  bool null() { return take(nullptr); }
  bool boolean(bool value) { return take(value); }
  bool number_integer(Json::number_integer_t value) { return take(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return take(value); }
  bool number_float(Json::number_float_t value, const std::string& /*written*/) { return take(value); }
  bool string(std::string& value) { return take(value); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name);
  bool parse_error(std::size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) const;

 private:
  CocoRecordStream(std::string file, Kind kind, Receiver receiver);

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail<IoError>(record_.file, ": ", pieces...);
  }

  /// Checks a value that starts at the level of a record or above.
  void check_frame(Json::value_t type);

  template <class Value>
  bool take(const Value& value) {
    // One item too many is enough to show that a list is no box.
    constexpr std::size_t most_items = 5;
    if (depth_ <= list_depth_) {
      if (depth_ == 0 || is_wanted_) check_frame(Json(value).type());
    } else if (field_ != nullptr && depth_ == list_depth_ + 1) {
      *field_ = value;
    } else if (field_ != nullptr && depth_ == list_depth_ + 2 && field_->is_array() && field_->size() < most_items) {
      field_->push_back(value);
    }
    return true;
  }

  bool open(Json::value_t type);
  bool close();

  Receiver receiver_;
  int list_depth_;  ///< how many brackets are open between two records
  bool is_wanted_;  ///< whether the list is one of ours
  int depth_ = 0;
  std::vector<std::string> lists_;
  CocoRecord record_;
  Json* field_ = nullptr;  ///< where the next value goes, if it is wanted
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/coco_records.ipp>
#endif
