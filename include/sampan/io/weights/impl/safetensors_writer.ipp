// The bodies of io/weights/safetensors_writer.hpp.
#pragma once

#include <nlohmann/json.hpp>
#include <sampan/io/weights/safetensors_writer.hpp>

namespace sampan::io {

SAMPAN_BODY void SafetensorsWriter::set_metadata(const std::string& key, const std::string& value) {
  require_utf8(key);
  require_utf8(value);
  metadata_[key] = value;
}

SAMPAN_BODY void SafetensorsWriter::save(const std::filesystem::path& path) const {
  AtomicFile file(path);
  write([&](std::span<const std::byte> piece) { file.write(piece); });
  file.commit();
}

SAMPAN_BODY std::vector<std::byte> SafetensorsWriter::to_bytes() const {
  std::size_t data_bytes = 0;
  for (const auto& [name, entry] : entries_) data_bytes += entry.array.bytes();
  std::vector<std::byte> bytes;
  write([&](std::span<const std::byte> piece) {
    if (bytes.empty()) bytes.reserve(piece.size() + data_bytes);
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  });
  return bytes;
}

SAMPAN_BODY void SafetensorsWriter::write(const Sink& sink) const {
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  std::vector<const Named*> in_order;
  in_order.reserve(entries_.size());
  for (const std::size_t width : {8, 4, 2, 1}) {
    for (const Named& named : entries_) {
      if (size_of(named.second.array.dtype()) == width) in_order.push_back(&named);
    }
  }
  const std::string header = header_for(in_order);
  sink(std::as_bytes(std::span(header)));
  for (const Named* named : in_order) write_elements(named->second, sink);
}

SAMPAN_BODY detail::Array SafetensorsWriter::Entry::as_in_file(const detail::Array& values) const {
  return file_axes.rank() == 0 ? values : values.permuted(file_axes);
}

SAMPAN_BODY void SafetensorsWriter::require_utf8(const std::string& value) {
  if (!detail::is_utf8(value)) {
    detail::fail<ValueError>("safetensors: names and metadata must be UTF-8, but got ", detail::in_quotes(value));
  }
}

SAMPAN_BODY void SafetensorsWriter::add_entry(const std::string& name, Entry entry) {
  require_utf8(name);
  if (name == detail::safetensors::metadata_key) {
    detail::fail<ValueError>("safetensors: the format reserves the name ", detail::in_quotes(name));
  }
  if (!entries_.emplace(name, std::move(entry)).second) {
    detail::fail<ValueError>("safetensors: there are two tensors named ", detail::in_quotes(name));
  }
}

SAMPAN_BODY std::string SafetensorsWriter::header_for(const std::vector<const Named*>& in_order) const {
  namespace format = detail::safetensors;
  const auto literal = [](const std::string& value) { return nlohmann::json(value).dump(); };
  std::string json = "{";
  const auto add_key = [&](const std::string& key) {
    json += detail::text(json.back() == '{' ? "" : ",", literal(key), ":");
  };
  if (!metadata_.empty()) {
    add_key(std::string(format::metadata_key));
    json += '{';
    for (const auto& [key, value] : metadata_) {
      add_key(key);
      json += literal(value);
    }
    json += '}';
  }
  std::uint64_t offset = 0;
  for (const Named* named : in_order) {
    const detail::Array array = named->second.as_in_file(named->second.array);
    add_key(named->first);
    json += detail::text(R"({"dtype":")", format::type_name(array.dtype()), R"(","shape":)", array.dims(),
                         R"(,"data_offsets":[)", offset, ",", offset + array.bytes(), "]}");
    offset += array.bytes();
  }
  json += '}';
  json.append((8 - json.size() % 8) % 8, ' ');
  const std::uint64_t length = json.size();
  if (length > format::max_header_bytes) {
    detail::fail<ValueError>("safetensors: names and metadata take ", length, " bytes, but the limit is ",
                             format::max_header_bytes);
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + json;
}

SAMPAN_BODY void SafetensorsWriter::write_elements(const Entry& entry, const Sink& sink) {
  detail::Array array = entry.as_in_file(entry.array);
  if (array.size() == 0) return;
  if (array.memory().is_host() && array.is_contiguous()) return sink({array.data<std::byte>(), array.bytes()});
  if (!array.memory().is_host() && !array.is_contiguous())
    array = entry.as_in_file(entry.array.copied_to(Cpu::memory()));

  const auto width = static_cast<Index>(size_of(array.dtype()));
  const Index block = std::min(array.size(), (Index{4} << 20) / width);
  const detail::Scratch<std::byte> buffer(block * width);
  for (Index first = 0; first < array.size(); first += block) {
    const Index count = std::min(block, array.size() - first);
    const auto bytes = static_cast<std::size_t>(count * width);
    if (array.memory().is_host()) {
      detail::gather_elements(array, first, count, buffer.data());
    } else {
      array.memory().download(buffer.data(), array.data<std::byte>() + first * width, bytes);
    }
    sink({buffer.data(), bytes});
  }
}

}  // namespace sampan::io

namespace sampan::detail {

SAMPAN_BODY void WriterAccess::add(io::SafetensorsWriter& writer, const std::string& name, const Array& array,
                                   const Dims& file_axes) {
  writer.add_entry(name, {array, file_axes});
}

SAMPAN_BODY void WriterAccess::stream(const Array& array, const Dims& file_axes,
                                      const io::SafetensorsWriter::Sink& sink) {
  io::SafetensorsWriter::write_elements({array, file_axes}, sink);
}

}  // namespace sampan::detail
