// A model's parameters and buffers as a safetensors file, with PyTorch's names and layouts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <sampan/io/checkpoint/file.hpp>
#include <sampan/io/weights/hidden_settings.hpp>
#include <sampan/io/weights/load_plan.hpp>
#include <sampan/io/weights/safetensors.hpp>
#include <sampan/io/weights/saved_categories.hpp>
#include <sampan/tensor/state.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace io {

/// Options of load_weights.
struct LoadOptions {
  /// Load the tensors that match and report the rest, instead of refusing the file. At least one must match.
  bool partial = false;
  /// Which model to take from a checkpoint that holds several.
  std::string model{};
  /// For a file with other names or layouts than the model's.
  WeightMap map{};
};

}  // namespace io

namespace detail {

io::SafetensorsWriter weights_writer(const std::vector<StateEntry>& entries, const io::Metadata& metadata);

/// What the names of the weights start with: nothing, unless the file is a checkpoint. Those are then verified.
std::string find_weights(const io::SafetensorsReader& reader, const std::string& model);

io::LoadReport load_state(const io::SafetensorsReader& reader, std::vector<StateEntry> entries,
                          const io::LoadOptions& options);

template <Module M>
io::Metadata metadata_for(const M& model, const io::Metadata& given) {
  io::Metadata all = with_hidden_settings(given, detail::collect_hidden_settings(model));
  if (const auto members = detail::collect_categories(model); !members.empty()) return with_categories(all, members);
  return all;
}

}  // namespace detail

namespace io {

/// Replaces `path` as an AtomicFile does, but throws a ValueError if that would put weights that are not finite in the
/// place of finite ones. A tied tensor is written under each of its names. One that was infinite before, as a mask is,
/// may stay so.
template <Module M>
void save_weights(const std::filesystem::path& path, const M& model, const Metadata& metadata = {}) {
  const Metadata all = detail::metadata_for(model, metadata);
  detail::weights_writer(detail::collect_state(model), all).save(path);
}

/// The bytes that save_weights would write.
template <Module M>
std::vector<std::byte> weights_to_bytes(const M& model, const Metadata& metadata = {}) {
  const Metadata all = detail::metadata_for(model, metadata);
  return detail::weights_writer(detail::collect_state(model), all).to_bytes();
}

/// Writes in place, so optimizers and ties stay valid. If the file is damaged or does not fit, it throws an IoError
/// that lists every difference, and `model` is unchanged. From a checkpoint it takes the weights alone.
///
/// It reads everything first, which takes one more copy of the weights in host memory. Floating types convert into one
/// another, and so do integers, unless a value would overflow. One name of a tied tensor is enough, and several must
/// hold the same values. A file may lack batch norm's `num_batches_tracked`.
template <Module M>
LoadReport load_weights(const SafetensorsReader& reader, M& model, const LoadOptions& options = {}) {
  static_assert(!std::is_const_v<M>, "weights cannot be loaded into a const model");
  if (const auto settings = detail::collect_hidden_settings(model); !settings.empty()) {
    detail::check_hidden_settings(reader, detail::find_weights(reader, options.model), settings);
  }
  const auto members = detail::collect_categories(model);
  if (members.empty()) return detail::load_state(reader, detail::collect_state(model), options);
  const detail::CategoriesPlan categories(reader, detail::find_weights(reader, options.model), members,
                                          options.partial);
  return categories.apply(detail::load_state(reader, detail::collect_state(model), options));
}

template <Module M>
LoadReport load_weights(const std::filesystem::path& path, M& model, const LoadOptions& options = {}) {
  return io::load_weights(SafetensorsReader(path), model, options);
}

/// From a file's content.
template <Module M>
LoadReport load_weights(std::span<const std::byte> bytes, M& model, const LoadOptions& options = {}) {
  return io::load_weights(SafetensorsReader(bytes), model, options);
}

/// The Categories of the model in a file of weights or a checkpoint, for when its sizes depend on them. `model` is as
/// in LoadOptions.
Categories load_categories(const std::filesystem::path& path, const std::string& model = {});

}  // namespace io
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/weights.ipp>
#endif
