// The bodies of io/weights/shard_index.hpp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/weights/safetensors_header.hpp>
#include <sampan/io/weights/shard_index.hpp>
#include <system_error>
#include <utility>
#include <vector>

namespace sampan::detail::safetensors {

/// Keeps the two objects that matter from the JSON parser's events. A parsed document would hide duplicate keys.
class IndexParser {
 public:
  IndexParser(std::string_view json, const ByteSource& source) : json_(json), source_(source) {}

  ShardIndex parse() {
    nlohmann::json::sax_parse(json_, this);
    if (index_.shard_of.empty()) {
      source_.refuse("this JSON is no index of shards, since it has no 'weight_map' that lists a tensor; give a ",
                     "model.safetensors or a model.safetensors.index.json");
    }
    return std::move(index_);
  }

  bool key(std::string& name) {
    if (++entries_ > max_index_entries) source_.refuse("an index can have at most ", max_index_entries, " entries");
    if (depth_ <= 2) (depth_ == 1 ? section_ : key_) = name;
    return true;
  }

  bool string(std::string& value) {
    if (depth_ == 2 && section_ == "weight_map") return add_tensor(value);
    if (depth_ == 2 && section_ == "metadata") index_.metadata.emplace(key_, value);
    return skip("text");
  }

  bool start_object(std::size_t /*elements*/) { return (depth_ < 2 || skip("an object")) && nest(1); }
  bool start_array(std::size_t /*elements*/) { return skip("a list") && nest(1); }
  bool end_object() { return nest(-1); }
  bool end_array() { return nest(-1); }
  bool null() const { return skip("null"); }
  bool boolean(bool value) const { return skip(value ? "true" : "false"); }
  bool number_integer(std::int64_t /*value*/) const { return skip("a number"); }
  bool number_unsigned(std::uint64_t /*value*/) const { return skip("a number"); }
  bool number_float(double /*value*/, const std::string& /*spelling*/) const { return skip("a number"); }
  bool binary(nlohmann::json::binary_t& /*value*/) const { return skip("binary data"); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const std::exception& error) const {
    if (entries_ == 0) source_.refuse("not an index of shards: ", describe_foreign(json_.substr(0, signature_bytes)));
    const auto line = std::ranges::count(json_.substr(0, position - 1), '\n') + 1;
    source_.refuse("line ", line, ": the index is damaged or cut short (", json_fault(error), "); copy it again");
  }

 private:
  bool nest(Index change) {
    depth_ += change;
    return true;
  }

  /// For a value that is not a shard's name.
  bool skip(const char* found) const {
    if (section_ != "weight_map") return true;
    if (depth_ == 1) source_.refuse("'weight_map' must be an object, but is ", found);
    source_.refuse("the shard of ", in_quotes(key_), " must be a file's name, but is ", found);
  }

  bool add_tensor(std::string shard) {
    std::ranges::replace(shard, '\\', '/');
    const std::filesystem::path path = path_of(shard.size() <= 4096 ? shard : "");
    if (!path.has_filename() || path.has_root_path() || shard.find('\0') != std::string::npos ||
        std::find(path.begin(), path.end(), "..") != path.end()) {
      source_.refuse("the shard of ", in_quotes(key_), " is ", in_quotes(shard),
                     ", but must be a file within the index's folder; move it there, and give its name alone");
    }
    if (!index_.shard_of.emplace(key_, utf8_of(path.lexically_normal())).second) {
      source_.refuse("'weight_map' has ", in_quotes(key_), " twice");
    }
    return true;
  }

  std::string_view json_;
  const ByteSource& source_;
  ShardIndex index_;
  Index depth_ = 0;
  std::size_t entries_ = 0;
  std::string section_;  // the latest key of the outermost object
  std::string key_;      // the latest within that
};

SAMPAN_BODY std::filesystem::path weights_file_at(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::path file = is_directory(path, ignored) ? path / "model.safetensors" : path;
  if (exists(file, ignored)) return file;
  file += ".index.json";
  return exists(file, ignored) ? file : path;
}

SAMPAN_BODY void refuse_folder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); entry != end(entry); entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  std::ranges::sort(names);
  const std::string fault =
      text(display_name(folder), ": this is a folder with no model.safetensors or model.safetensors.index.json; ");
  for (const std::string_view ending : {".safetensors.index.json", ".safetensors"}) {
    const auto found = std::ranges::find_if(names, [&](const std::string& name) { return name.ends_with(ending); });
    if (found != names.end()) fail<IoError>(fault, "give the path of the file to read, such as ", in_quotes(*found));
  }
  fail<IoError>(fault, "give a safetensors file. PyTorch writes one with safetensors.torch.save_file");
}

SAMPAN_BODY bool is_index(const std::filesystem::path& path, const ByteSource& source) {
  // Safetensors starts with a length whose upper half is zero, and text has no two zeros in a row.
  const std::string head = source.read_text(0, length_bytes);
  if (head.find(std::string(2, '\0')) != std::string::npos) return false;
  return head.starts_with('{') || lowercased(path.extension().string()) == ".json";
}

SAMPAN_BODY ShardIndex read_index(const std::filesystem::path& path, const ByteSource& source) {
  const auto check_size = [&](std::uint64_t bytes) {
    if (bytes > max_index_bytes) source.refuse("an index can have at most ", max_index_bytes, " bytes");
  };
  check_size(source.size());
  std::string json;
  for (io::LineReader lines(path); const auto line = lines.next();) {
    check_size(json.size() + line->size());
    json.append(*line).push_back('\n');
  }
  return parse_index(json, source);
}

SAMPAN_BODY ShardIndex parse_index(std::string_view json, const ByteSource& source) {
  return IndexParser(json, source).parse();
}

}  // namespace sampan::detail::safetensors
