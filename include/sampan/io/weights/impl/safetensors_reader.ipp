// The bodies of io/weights/safetensors_reader.hpp.
#pragma once

#include <map>
#include <sampan/io/weights/safetensors_reader.hpp>

namespace sampan::detail {

inline constexpr const char* edited_file_advice =
    "; if another program has changed it on purpose, have that leave out the metadata that starts with 'sampan.'";

SAMPAN_BODY bool is_readable_as(const io::TensorInfo& tensor, DType wanted) {
  return tensor.dtype && is_floating(*tensor.dtype) == is_floating(wanted);
}

SAMPAN_BODY std::string describe(const io::TensorInfo& tensor) {
  return text(tensor.dtype ? name_of(*tensor.dtype) : std::string_view(tensor.type_name), " ", tensor.dims);
}

}  // namespace sampan::detail

namespace sampan::io {

SAMPAN_BODY const TensorInfo* SafetensorsReader::find(std::string_view name) const {
  const auto found = std::partition_point(tensors().begin(), tensors().end(),
                                          [&](const TensorInfo& tensor) { return tensor.name < name; });
  return found != tensors().end() && found->name == name ? &*found : nullptr;
}

SAMPAN_BODY SafetensorsReader::SafetensorsReader(const std::filesystem::path& path)
    : source_(std::span<const std::byte>()) {
  const std::filesystem::path file = detail::safetensors::weights_file_at(path);
  if (std::error_code ignored; is_directory(file, ignored)) detail::safetensors::refuse_folder(file);
  source_ = detail::ByteSource(file);
  if (detail::safetensors::is_index(file, source_)) {
    open_shards(file);
  } else {
    read_header();
  }
}

SAMPAN_BODY SafetensorsReader::SafetensorsReader(detail::ByteSource source) : source_(std::move(source)) {
  read_header();
}

SAMPAN_BODY void SafetensorsReader::read_header() {
  header_ = detail::safetensors::read_header(source_);
  // A checkpoint's version comes first, since it says what the checksums mean.
  if (!detail::checkpoint::is_checkpoint(metadata())) take_checksums();
}

SAMPAN_BODY void SafetensorsReader::open_shards(const std::filesystem::path& index_path) {
  using detail::in_quotes;
  constexpr const char* advice = "; the index and its shards must all come from one save";
  detail::safetensors::ShardIndex index = detail::safetensors::read_index(index_path, source_);
  header_.metadata = std::move(index.metadata);
  std::map<std::string_view, std::size_t> opened;
  // What the shards really hold, since a tensor that the index leaves out must not be lost.
  std::map<std::string, std::string_view> found_in;
  for (const auto& [name, file] : index.shard_of) {
    if (opened.emplace(file, shards_.size()).second) {
      const std::filesystem::path path = index_path.parent_path() / detail::path_of(file);
      if (std::error_code error; !exists(path, error) && !error) {
        source_.refuse("its shard ", in_quotes(file), " is missing; put every shard beside the index");
      }
      shards_.push_back(SafetensorsReader(detail::ByteSource(path)));
      for (const TensorInfo& tensor : shards_.back().tensors()) {
        if (const auto [first, is_new] = found_in.emplace(tensor.name, file); !is_new) {
          source_.refuse(in_quotes(tensor.name), " is in both ", in_quotes(first->second), " and ", in_quotes(file),
                         advice);
        }
        header_.tensors.push_back(tensor);
      }
      header_.metadata.insert(shards_.back().metadata().begin(), shards_.back().metadata().end());
    }
    if (shards_[opened.at(file)].find(name) == nullptr) {
      source_.refuse("it lists ", in_quotes(name), " in ", in_quotes(file), ", which has no such tensor", advice);
    }
  }
  if (detail::checkpoint::is_checkpoint(metadata())) source_.refuse("a checkpoint cannot be in shards; give its file");
  std::ranges::sort(header_.tensors, {}, &TensorInfo::name);
}

SAMPAN_BODY void SafetensorsReader::take_checksums() {
  namespace format = detail::checkpoint;
  for (const auto& entry : metadata()) {
    if (format::is_checksum_key(entry.first)) checksums_.insert(entry);
  }
  if (checksums_.empty()) return;
  if (checksums_[format::weights_checksum_key] != format::header_checksum(metadata(), tensors())) {
    source_.refuse("the file is damaged: its header does not match its checksum", detail::edited_file_advice);
  }
  for (const auto& entry : checksums_) header_.metadata.erase(entry.first);
}

SAMPAN_BODY void SafetensorsReader::verify(const TensorInfo& tensor, const detail::Array& stored) const {
  const Metadata& checksums = checksums_.empty() ? metadata() : checksums_;
  const auto expected = checksums.find(detail::checkpoint::checksum_key(tensor.name));
  if (expected == checksums.end()) return;
  detail::checkpoint::Checksum found;
  found.add({stored.data<std::byte>(), stored.bytes()});
  if (found.to_string() == expected->second) return;
  source_.refuse("the file is damaged: the tensor ", detail::in_quotes(tensor.name), " does not match its checksum",
                 detail::edited_file_advice);
}

SAMPAN_BODY const TensorInfo& SafetensorsReader::require(std::string_view name, DType dtype,
                                                         const Dims& pattern) const {
  const TensorInfo* const tensor = find(name);
  if (tensor == nullptr) source_.refuse("there is no tensor named ", detail::in_quotes(name));
  if (!detail::is_readable_as(*tensor, dtype) || !detail::dims_agree(pattern, tensor->dims)) {
    source_.refuse("the tensor ", detail::in_quotes(name), " is ", detail::describe(*tensor), ", but was asked for as ",
                   name_of(dtype), " ", detail::pattern_text(pattern));
  }
  return *tensor;
}

SAMPAN_BODY detail::Array SafetensorsReader::read_array(const TensorInfo& tensor, DType dtype,
                                                        detail::Memory& host) const {
  for (const SafetensorsReader& shard : shards_) {
    if (const TensorInfo* const held = shard.find(tensor.name)) return shard.read_array(*held, dtype, host);
  }
  detail::Array stored(host, *tensor.dtype, tensor.dims);
  source_.read(header_.data_start + tensor.offset, stored.address(), stored.bytes());
  verify(tensor, stored);
  if (stored.dtype() == DType::boolean) {
    const std::span bytes(stored.data<unsigned char>(), stored.bytes());
    const auto bad = std::find_if(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte > 1; });
    if (bad != bytes.end()) {
      source_.refuse("in the tensor ", detail::in_quotes(tensor.name), ", element ", bad - bytes.begin(), " is ", *bad,
                     ", but a bool is 0 or 1");
    }
  }
  if (stored.dtype() == dtype) return stored;
  detail::Array converted(host, dtype, tensor.dims);
  if (const auto misfit = detail::convert_elements(stored, converted)) {
    source_.refuse("in the tensor ", detail::in_quotes(tensor.name), ", ", *misfit);
  }
  return converted;
}

}  // namespace sampan::io

namespace sampan::detail {

SAMPAN_BODY std::uint64_t ReaderAccess::start_of(const io::SafetensorsReader& reader, const io::TensorInfo& tensor) {
  return reader.header_.data_start + tensor.offset;
}

SAMPAN_BODY Array ReaderAccess::read(const io::SafetensorsReader& reader, const io::TensorInfo& tensor, DType dtype,
                                     Memory& host) {
  return reader.read_array(tensor, dtype, host);
}

}  // namespace sampan::detail
