// The bodies of io/weights/safetensors_writer.hpp.
#pragma once

#include <nlohmann/json.hpp>
#include <sampan/io/weights/safetensors_writer.hpp>

namespace sampan::io {

SAMPAN_BODY void SafetensorsWriter::set_metadata(const std::string& key, const std::string& value) {
  require_utf8(key);
  require_utf8(value);
  // One that was copied from another file would be wrong for this one.
  if (!detail::checkpoint::is_checksum_key(key)) metadata_[key] = value;
}

SAMPAN_BODY void SafetensorsWriter::save(const std::filesystem::path& path) const { save(path, {path}); }

// The header is written again at the end. The checksums are then those of the bytes in the file, even if other
// trainers are updating a table on the servers meanwhile.
SAMPAN_BODY void SafetensorsWriter::save(const std::filesystem::path& path,
                                         const std::vector<std::filesystem::path>& displaced) const {
  AtomicFile file(path);
  std::string header = header_for({});
  file.write(std::as_bytes(std::span(header)));
  const Scan scan = write_tensors([&](std::span<const std::byte> piece) { file.write(piece); });
  for (const std::filesystem::path& old : displaced) detail::require_as_finite(scan.not_finite, old);
  header = header_for(scan);
  file.rewrite_start(std::as_bytes(std::span(header)));
  file.commit();
}

SAMPAN_BODY std::vector<std::byte> SafetensorsWriter::to_bytes() const {
  const std::size_t header_bytes = header_for({}).size();
  std::size_t data_bytes = 0;
  for (const auto& [name, entry] : entries_) data_bytes += entry.array.bytes();
  std::vector<std::byte> bytes;
  bytes.reserve(header_bytes + data_bytes);
  bytes.resize(header_bytes);
  const std::string header = header_for(
      write_tensors([&](std::span<const std::byte> piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); }));
  std::ranges::copy(std::as_bytes(std::span(header)), bytes.begin());
  return bytes;
}

SAMPAN_BODY void SafetensorsWriter::write(const Sink& sink) const {
  const std::string header = header_for(write_tensors([](std::span<const std::byte> /*piece*/) {}));
  sink(std::as_bytes(std::span(header)));
  if (header_for(write_tensors(sink)) != header) {
    detail::fail<ValueError>("safetensors: a tensor has changed while it was being written");
  }
}

SAMPAN_BODY std::vector<const SafetensorsWriter::Named*> SafetensorsWriter::in_file_order() const {
  std::vector<const Named*> in_order;
  in_order.reserve(entries_.size());
  for (const std::size_t width : {8U, 4U, 2U, 1U}) {
    for (const Named& named : entries_) {
      if (size_of(named.second.array.dtype()) == width) in_order.push_back(&named);
    }
  }
  return in_order;
}

SAMPAN_BODY SafetensorsWriter::Scan SafetensorsWriter::write_tensors(const Sink& sink) const {
  Scan scan;
  for (const Named* named : in_file_order()) {
    const Entry& entry = named->second;
    detail::checkpoint::Checksum& checksum = scan.checksums[named->first];
    detail::Finiteness worst = detail::Finiteness::finite;
    write_elements(entry, [&](std::span<const std::byte> piece) {
      checksum.add(piece);
      if (entry.is_weight) worst = std::max(worst, detail::finiteness_of(entry.array.dtype(), piece));
      sink(piece);
    });
    if (worst != detail::Finiteness::finite) scan.not_finite[named->first] = worst;
  }
  return scan;
}

SAMPAN_BODY Metadata SafetensorsWriter::with_checksums(Scan& scan) const {
  namespace format = detail::checkpoint;
  Metadata metadata = metadata_;
  std::vector<TensorInfo> tensors;
  for (const auto& [name, entry] : entries_) {
    metadata[format::checksum_key(name)] = scan.checksums[name].to_string();
    const DType dtype = entry.array.dtype();
    tensors.push_back(
        {name, std::string(detail::safetensors::type_name(dtype)), dtype, entry.as_in_file(entry.array).dims()});
  }
  const char* const key = format::is_checkpoint(metadata) ? format::header_checksum_key : format::weights_checksum_key;
  metadata.emplace(key, format::header_checksum(metadata, tensors));
  return metadata;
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

SAMPAN_BODY std::string SafetensorsWriter::header_for(Scan scan) const {
  namespace format = detail::safetensors;
  const auto literal = [](const std::string& value) { return nlohmann::json(value).dump(); };
  std::string json = "{";
  const auto add_key = [&](const std::string& key) {
    json += detail::text(json.back() == '{' ? "" : ",", literal(key), ":");
  };
  add_key(std::string(format::metadata_key));
  json += '{';
  for (const auto& [key, value] : with_checksums(scan)) {
    add_key(key);
    json += literal(value);
  }
  json += '}';
  std::uint64_t offset = 0;
  for (const Named* named : in_file_order()) {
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
                                   const Dims& file_axes, bool is_weight) {
  writer.add_entry(name, {array, file_axes, is_weight});
}

SAMPAN_BODY void WriterAccess::save(const io::SafetensorsWriter& writer, const std::filesystem::path& path,
                                    const std::vector<std::filesystem::path>& displaced) {
  writer.save(path, displaced);
}

SAMPAN_BODY void WriterAccess::stream(const Array& array, const Dims& file_axes,
                                      const io::SafetensorsWriter::Sink& sink) {
  io::SafetensorsWriter::write_elements({array, file_axes}, sink);
}

}  // namespace sampan::detail
