// The bodies of io/weights/safetensors_header.hpp.
#pragma once

#include <nlohmann/json.hpp>
#include <sampan/io/weights/safetensors_header.hpp>

namespace sampan::detail::safetensors {

SAMPAN_BODY std::string json_fault(const std::exception& error) {
  std::string_view reason = error.what();
  reason = reason.substr(0, reason.find("; last read"));
  if (const std::size_t dash = reason.find(" - "); dash != std::string_view::npos) reason.remove_prefix(dash + 3);
  return printable(reason);
}

/// Takes the JSON parser's events and stops at the first that the format does not allow. A parsed document would hide
/// duplicate keys, and would be built in full before anything could be refused.
class HeaderParser {
 public:
  HeaderParser(const ByteSource& source, Header& header) : source_(source), header_(header) {}

  bool start_object(std::size_t /*elements*/) {
    if (place_ == Place::start) return go_to(Place::top);
    if (place_ == Place::before_metadata) return go_to(Place::metadata);
    if (place_ == Place::before_tensor) return go_to(Place::tensor);
    unexpected("an object");
  }

  bool key(std::string& name) {
    if (place_ == Place::top) return begin_entry(name);
    key_ = name;
    if (place_ == Place::metadata) return true;
    if (!fields_.insert(name).second) refuse(in_quotes(name), " appears twice");
    if (name == "dtype") return go_to(Place::dtype);
    if (name == "shape") return go_to(Place::before_shape);
    if (name == "data_offsets") return go_to(Place::before_offsets);
    refuse("found the key ", in_quotes(name), ", but a tensor has only 'dtype', 'shape' and 'data_offsets'");
  }

  bool end_object() {
    if (place_ == Place::tensor) end_tensor();
    return go_to(Place::top);
  }

  bool start_array(std::size_t /*elements*/) {
    if (place_ == Place::before_shape) return go_to(Place::shape);
    if (place_ == Place::before_offsets) return go_to(Place::offsets);
    unexpected("a list");
  }

  bool end_array() { return go_to(Place::tensor); }

  bool string(std::string& value) {
    if (place_ == Place::metadata) {
      if (!header_.metadata.emplace(key_, std::move(value)).second) refuse(in_quotes(key_), " appears twice");
      return true;
    }
    if (place_ != Place::dtype) unexpected(in_quotes(value));
    type_ = find_type(value);
    if (type_ == nullptr) refuse("the dtype ", in_quotes(value), " is unknown");
    return go_to(Place::tensor);
  }

  bool number_unsigned(std::uint64_t value) {
    if (place_ == Place::shape) {
      if (dims_.rank() == max_rank) refuse("its shape has more than ", max_rank, " axes, the most that Sampan reads");
      // Leaves room to count the bits in 64 of them.
      constexpr std::uint64_t limit = std::uint64_t{1} << 56;
      if (value > limit / nonzero_product_) refuse("its shape is too large for any tensor");
      nonzero_product_ *= std::max<std::uint64_t>(value, 1);
      dims_.push_back(static_cast<Index>(value));
    } else if (place_ == Place::offsets && offsets_.size() < 2) {
      offsets_.push_back(value);
    } else {
      unexpected(text(value));
    }
    return true;
  }

  // Some writers spell absent metadata as null.
  bool null() {
    if (place_ != Place::before_metadata) unexpected("null");
    return go_to(Place::top);
  }
  bool boolean(bool value) { unexpected(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { unexpected(text(value)); }
  bool number_float(double /*value*/, const std::string& spelling) { unexpected(printable(spelling)); }
  bool binary(nlohmann::json::binary_t& /*value*/) { unexpected("binary data"); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const std::exception& error) {
    source_.refuse("the header is damaged: it is not JSON at its byte ", position, " (", json_fault(error), ")");
  }

 private:
  enum class Place {
    start,
    top,
    before_metadata,
    metadata,
    before_tensor,
    tensor,
    dtype,
    before_shape,
    shape,
    before_offsets,
    offsets
  };

  bool go_to(Place place) {
    place_ = place;
    return true;
  }

  bool begin_entry(const std::string& name) {
    entry_ = name;
    if (name == metadata_key) {
      if (std::exchange(has_metadata_, true)) source_.refuse("the header has ", in_quotes(name), " twice");
      return go_to(Place::before_metadata);
    }
    fields_.clear();
    offsets_.clear();
    dims_ = {};
    nonzero_product_ = 1;
    return go_to(Place::before_tensor);
  }

  void end_tensor() {
    for (const char* field : {"dtype", "shape", "data_offsets"}) {
      if (!fields_.contains(field)) refuse("'", field, "' is missing");
    }
    if (offsets_.size() != 2 || offsets_[0] > offsets_[1]) refuse("'data_offsets' must be a start and then an end");
    const std::uint64_t bits = static_cast<std::uint64_t>(dims_.product()) * type_->bits;
    const std::uint64_t bytes = offsets_[1] - offsets_[0];
    if (bits % 8 != 0) refuse(type_->name, " ", dims_, " does not fill a whole number of bytes");
    if (bits / 8 != bytes)
      refuse(type_->name, " ", dims_, " takes ", bits / 8, " bytes, but 'data_offsets' span ", bytes);
    header_.tensors.push_back({entry_, std::string(type_->name), type_->dtype, dims_, offsets_[0], bytes});
  }

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    source_.refuse("the header's entry ", in_quotes(entry_), " is damaged: ", text(pieces...));
  }

  [[noreturn]] void unexpected(const std::string& found) const {
    if (place_ == Place::start) source_.refuse("the header is damaged: it must be an object, but is ", found);
    if (place_ == Place::before_metadata || place_ == Place::before_tensor)
      refuse("it must be an object, but is ", found);
    const char* const needed = place_ == Place::metadata || place_ == Place::dtype ? "a string"
                               : place_ == Place::before_shape || place_ == Place::shape
                                   ? "a list of whole numbers from 0 up"
                                   : "a list of two whole numbers from 0 up";
    refuse(in_quotes(key_), " must be ", needed, ", but has ", found);
  }

  const ByteSource& source_;
  Header& header_;
  Place place_ = Place::start;
  bool has_metadata_ = false;
  std::string entry_;
  std::string key_;
  std::set<std::string> fields_;
  const Type* type_ = nullptr;
  Dims dims_;
  std::uint64_t nonzero_product_ = 1;
  std::vector<std::uint64_t> offsets_;
};

/// The header's length, once the file's first bytes look like safetensors.
inline std::uint64_t read_header_length(const ByteSource& source) {
  const std::string head = source.read_text(0, signature_bytes);
  if (head.size() <= length_bytes || std::string_view("{ \t\r\n").find(head[length_bytes]) == std::string_view::npos) {
    source.refuse("not a safetensors file: ", describe_foreign(head));
  }
  std::uint64_t length = 0;
  std::memcpy(&length, head.data(), length_bytes);
  if (length > max_header_bytes) {
    if (head[length_bytes] != '{') source.refuse("not a safetensors file: ", describe_foreign(head));
    source.refuse("the header claims ", length, " bytes, but the limit is ", max_header_bytes);
  }
  if (length > source.size() - length_bytes) {
    source.refuse("the file is cut short: its header needs ", length, " bytes, but only ", source.size() - length_bytes,
                  " follow");
  }
  return length;
}

/// Every byte after the header must belong to exactly one tensor.
inline void check_coverage(const ByteSource& source, const Header& header) {
  std::vector<const io::TensorInfo*> in_order;
  in_order.reserve(header.tensors.size());
  for (const io::TensorInfo& tensor : header.tensors) in_order.push_back(&tensor);
  std::sort(in_order.begin(), in_order.end(), [](const io::TensorInfo* a, const io::TensorInfo* b) {
    return std::tie(a->offset, a->bytes) < std::tie(b->offset, b->bytes);
  });
  std::uint64_t end = 0;
  const io::TensorInfo* previous = nullptr;
  for (const io::TensorInfo* tensor : in_order) {
    if (tensor->offset < end)
      source.refuse("the tensors ", in_quotes(previous->name), " and ", in_quotes(tensor->name), " overlap");
    if (tensor->offset > end) {
      source.refuse("there is a gap of ", tensor->offset - end, " bytes before the tensor ", in_quotes(tensor->name));
    }
    end += tensor->bytes;
    previous = tensor;
  }
  const std::uint64_t present = source.size() - header.data_start;
  if (end > present)
    source.refuse("the file is cut short: its tensors need ", end, " bytes, but only ", present, " follow the header");
  if (end < present) source.refuse("there are ", present - end, " stray bytes after the last tensor");
}

SAMPAN_BODY Header read_header(const ByteSource& source) {
  const std::string json = source.read_text(length_bytes, read_header_length(source));
  // The parser would take it for the end of the text.
  if (const std::size_t zero = json.find('\0'); zero != std::string::npos) {
    source.refuse("the header is damaged: its byte ", zero + 1, " is zero");
  }
  Header header;
  header.data_start = length_bytes + json.size();
  HeaderParser parser(source, header);
  nlohmann::json::sax_parse(json, &parser);

  auto& tensors = header.tensors;
  std::sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  const auto twin =
      std::adjacent_find(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) { return a.name == b.name; });
  if (twin != tensors.end()) source.refuse("the header has ", in_quotes(twin->name), " twice");
  check_coverage(source, header);
  return header;
}

}  // namespace sampan::detail::safetensors
