// The bodies of io/checkpoint/file.hpp.
#pragma once

#include <sampan/io/checkpoint/file.hpp>

namespace sampan::detail::checkpoint {

SAMPAN_BODY std::string listed(const std::vector<std::string>& names) {
  std::string out;
  for (const std::string& name : names) out += text(out.empty() ? "" : ", ", in_quotes(name));
  return out;
}

SAMPAN_BODY File::File(const io::SafetensorsReader& reader) : reader_(reader) {
  contents_.source = source().name();
  if (!is_checkpoint(reader.metadata()))
    refuse("not a checkpoint, but plain safetensors; use load_weights(path, model)");
  const std::optional<std::int64_t> found = parse_number<std::int64_t>(entry(version_key));
  if (!found || *found < 1) damaged("its version is ", in_quotes(entry(version_key)));
  if (*found > version) {
    fail<NewerVersion>(source().name(), ": the checkpoint has format version ", *found,
                       ", but this release of Sampan reads up to version ", version, "; use a newer release");
  }
  if (entry(header_checksum_key) != header_checksum(reader.metadata(), reader.tensors())) {
    damaged("its header does not match its checksum");
  }
  contents_.names = contents_.names_in(objects_key, entry(objects_key));
  models_ = contents_.names_in(models_key, entry(models_key));
  sort_by_object();
}

SAMPAN_BODY const StateLoad* File::find(const std::string& object) const {
  const auto found = contents_.objects.find(object);
  return found == contents_.objects.end() ? nullptr : &found->second;
}

SAMPAN_BODY std::optional<double> File::score(const char* key) const {
  return reader_.metadata().contains(key) ? parse_number<double>(entry(key)) : std::nullopt;
}

SAMPAN_BODY void File::verify(std::string_view prefix) const {
  const Scratch<std::byte> buffer(piece_bytes);
  for (const io::TensorInfo& tensor : reader_.tensors()) {
    if (!tensor.name.starts_with(prefix)) continue;
    Checksum checksum;
    bool valid = true;
    read(tensor.name, buffer, [&](std::size_t /*offset*/, std::span<const std::byte> piece) {
      checksum.add(piece);
      if (tensor.dtype == DType::boolean && *std::max_element(piece.begin(), piece.end()) > std::byte{1}) valid = false;
    });
    if (checksum.to_string() != checksum_of(tensor.name)) {
      damaged("the tensor ", in_quotes(tensor.name), " does not match its checksum");
    }
    if (!valid) damaged("the tensor ", in_quotes(tensor.name), " has a bool that is neither 0 nor 1");
  }
}

SAMPAN_BODY void File::read_range(const std::string& name, std::size_t offset, void* to, std::size_t count) const {
  source().read(ReaderAccess::start_of(reader_, *reader_.find(name)) + offset, to, count);
}

SAMPAN_BODY const std::string& File::entry(const std::string& key) const {
  const auto found = reader_.metadata().find(key);
  if (found == reader_.metadata().end()) damaged("its metadata lacks ", in_quotes(key));
  return found->second;
}

SAMPAN_BODY void File::sort_by_object() {
  std::map<std::string, StateLoad>& objects = contents_.objects;
  for (const std::string& name : names()) objects[name];
  const std::string job_prefix = text(job_name, "/");
  const auto owner = [&](const std::string& key) -> StateLoad& {
    if (key.starts_with(job_prefix)) return objects[job_name];
    const std::size_t slash = key.find('/');
    const auto found = objects.find(key.substr(0, slash));
    if (slash == std::string::npos || found == objects.end()) damaged(in_quotes(key), " belongs to no object");
    return found->second;
  };
  const auto own_name = [](const std::string& key) { return key.substr(key.find('/') + 1); };
  for (const auto& [key, stored] : reader_.metadata()) {
    if ((key.starts_with("sampan.") && !key.starts_with(job_prefix)) || key.find('/') == std::string::npos) continue;
    const std::optional<SavedValue> value = decode(stored);
    if (!value) damaged(in_quotes(key), " has the value ", in_quotes(stored));
    owner(key).values.emplace(own_name(key), *value);
  }
  for (const io::TensorInfo& tensor : reader_.tensors()) {
    if (!tensor.dtype) damaged("the tensor ", in_quotes(tensor.name), " is ", describe(tensor));
    owner(tensor.name).arrays.emplace(own_name(tensor.name), StateLoad::Stored{*tensor.dtype, tensor.dims});
    const auto checksum = reader_.metadata().find(checksum_key(tensor.name));
    contents_.checksums[tensor.name] = checksum == reader_.metadata().end() ? "" : checksum->second;
  }
}

}  // namespace sampan::detail::checkpoint
