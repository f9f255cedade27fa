// The bodies of vision/datasets/coco_records.hpp.
#pragma once

#include <sampan/io/files/decoded_text.hpp>
#include <sampan/vision/datasets/coco_records.hpp>

namespace sampan::detail {

/// A file as UTF-8, also from UTF-16 or gzip. Unlike LineReader, it takes a line of any length.
class DecodedFileBuffer : public std::streambuf {
 public:
  explicit DecodedFileBuffer(const ByteSource& source) : source_(source), decoded_(source) {}

 private:
  int_type underflow() override {
    text_.clear();
    while (text_.empty()) {
      if (decoded_.read(text_)) continue;
      if (!decoded_.fault().empty()) source_.refuse(decoded_.fault());
      return traits_type::eof();
    }
    setg(text_.data(), text_.data(), text_.data() + text_.size());
    return traits_type::to_int_type(text_[0]);
  }

  const ByteSource& source_;
  DecodedText decoded_;
  std::string text_;
};

SAMPAN_BODY const CocoRecord::Json& CocoRecord::at(std::string_view key) const {
  return values.at(static_cast<std::size_t>(std::ranges::find(keys, key) - keys.begin()));
}

SAMPAN_BODY std::int64_t CocoRecord::whole(std::string_view key) const {
  const Json& value = at(key);
  const bool is_too_large = value.is_number_unsigned() && value.get<std::uint64_t>() >> 63 != 0;
  if (value.is_number_integer() && !is_too_large) return value.get<std::int64_t>();
  if (value.is_string()) {
    if (const auto written = written_integer(trimmed(value.get_ref<const std::string&>()))) return *written;
  }
  const std::optional<double> real = number_in(value);
  if (!real || *real != std::floor(*real) || std::abs(*real) > 0x1p53) mistyped(key, "a whole number of 64 bits");
  return static_cast<std::int64_t>(*real);
}

SAMPAN_BODY double CocoRecord::real(std::string_view key) const {
  const std::optional<double> value = number_in(at(key));
  if (!value) mistyped(key, "a number");
  return *value;
}

SAMPAN_BODY bool CocoRecord::flag(std::string_view key) const {
  if (!has(key) || at(key).is_boolean()) return has(key) && at(key).get<bool>();
  const std::optional<double> value = number_in(at(key));
  if (value != 0 && value != 1) mistyped(key, "0 or 1");
  return value == 1;
}

SAMPAN_BODY std::string CocoRecord::name(std::string_view key) const {
  if (at(key).is_number_integer()) return at(key).dump();
  const std::string_view given = at(key).is_string() ? trimmed(at(key).get_ref<const std::string&>()) : "";
  if (given.empty() || given.find('\0') != std::string_view::npos) mistyped(key, "a name");
  return std::string(given);
}

SAMPAN_BODY vision::Box CocoRecord::box() const {
  const Json& given = at("bbox");
  std::array<double, 4> parts{};
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const auto value = given.is_array() && given.size() == parts.size() ? number_in(given[part]) : std::nullopt;
    if (!value) mistyped("bbox", "four numbers: x, y, width and height");
    parts[part] = *value;
  }
  return {parts[0], parts[1], parts[0] + parts[2], parts[1] + parts[3]};
}

SAMPAN_BODY std::optional<double> CocoRecord::number_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  const std::string_view given = value.is_string() ? trimmed(value.get_ref<const std::string&>()) : "";
  return given.find_first_of(",%") == std::string_view::npos ? written_number(given, '.') : std::nullopt;
}

SAMPAN_BODY void CocoRecord::mistyped(std::string_view key, const char* wanted) const {
  refuse("'", key, "' is ", has(key) ? printable(at(key).dump(), 60) : "missing", "; expected ", wanted);
}

SAMPAN_BODY CocoIds::CocoIds(std::map<std::int64_t, std::string>& texts) : texts_(texts) {
  for (const auto& [number, given] : texts_) numbers_.emplace(given, number);
}

SAMPAN_BODY std::int64_t CocoIds::of(const CocoRecord& record, std::string_view key) {
  if (!record.at(key).is_string() || written_integer(record.name(key))) return record.whole(key);
  const std::int64_t next = std::numeric_limits<std::int64_t>::min() + 1 + std::ssize(numbers_);
  const auto [entry, is_new] = numbers_.emplace(record.name(key), next);
  if (is_new) texts_.emplace(next, entry->first);
  return entry->second;
}

SAMPAN_BODY std::string written_coco_id(std::int64_t id, const std::map<std::int64_t, std::string>& texts) {
  const auto found = texts.find(id);
  return found != texts.end() ? nlohmann::json(found->second).dump() : text(id);
}

SAMPAN_BODY std::vector<std::string> CocoRecordStream::read(const std::filesystem::path& path, Kind kind,
                                                            Receiver receiver) {
  const ByteSource source(path);
  DecodedFileBuffer buffer(source);
  std::istream stream(&buffer);
  CocoRecordStream events(source.name(), kind, std::move(receiver));
  Json::sax_parse(stream, &events, Json::input_format_t::json, true, /*ignore_comments=*/true);
  return std::move(events.lists_);
}

SAMPAN_BODY bool CocoRecordStream::key(std::string& name) {
  if (depth_ == 1) {
    is_wanted_ = name == "images" || name == "annotations" || name == "categories";
    if (is_wanted_ && std::ranges::count(lists_, name) > 0) refuse("'", name, "' is given twice");
    if (is_wanted_) record_.list = lists_.emplace_back(name);
  } else if (is_wanted_ && depth_ == list_depth_ + 1) {
    const auto* const found = std::ranges::find(CocoRecord::keys, name);
    field_ = found != CocoRecord::keys.end() ? record_.values.data() + (found - CocoRecord::keys.begin()) : nullptr;
    if (field_ != nullptr && !field_->is_null()) record_.refuse("'", name, "' is given twice");
  }
  return true;
}

SAMPAN_BODY bool CocoRecordStream::parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                                               const Json::exception& error) const {
  const std::string_view reason = error.what();
  refuse("it is not valid JSON: ", printable(reason.substr(reason.find("] ") + 2)));
}

SAMPAN_BODY CocoRecordStream::CocoRecordStream(std::string file, Kind kind, Receiver receiver)
    : receiver_(std::move(receiver)), list_depth_(kind == Kind::results ? 1 : 2), is_wanted_(kind == Kind::results) {
  record_.file = std::move(file);
}

SAMPAN_BODY void CocoRecordStream::check_frame(Json::value_t type) {
  if (depth_ == 0 && list_depth_ == 2 && type != Json::value_t::object) {
    refuse("expected an object with 'images', 'annotations' and 'categories'",
           type == Json::value_t::array ? ", but it is a list, as a results file is" : "");
  }
  if (is_wanted_ && depth_ == list_depth_ - 1) {
    if (type != Json::value_t::array) {
      refuse(depth_ == 0 ? "a results file" : in_quotes(record_.list), " must be a list, but it is of the type ",
             Json(type).type_name());
    }
    record_.place = -1;
  }
  if (is_wanted_ && depth_ == list_depth_) {
    ++record_.place;
    if (type != Json::value_t::object)
      record_.refuse("expected an object, but found the type ", Json(type).type_name());
    record_.values.fill(nullptr);
  }
}

SAMPAN_BODY bool CocoRecordStream::open(Json::value_t type) {
  if (depth_ == deepest) refuse("it is nested more than ", deepest, " deep");
  depth_ <= list_depth_ ? check_frame(type) : static_cast<void>(take(type));
  ++depth_;
  return true;
}

SAMPAN_BODY bool CocoRecordStream::close() {
  if (--depth_ == list_depth_ && is_wanted_) {
    field_ = nullptr;
    receiver_(record_);
  }
  return true;
}

}  // namespace sampan::detail
