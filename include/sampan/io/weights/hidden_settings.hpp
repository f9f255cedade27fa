// Recording modules' hidden settings in a file of weights, and holding a model to them.
#pragma once

#include <optional>
#include <sampan/io/weights/safetensors_reader.hpp>
#include <sampan/tensor/hidden_setting.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail {

/// Modules that differ in a setting share its key, under which their values are listed in order.
io::Metadata with_hidden_settings(io::Metadata metadata, const std::vector<HiddenSetting>& settings);

/// `prefix` is that of a model's tensors in a checkpoint, and is empty for a file of weights.
std::optional<std::string> recorded_setting(const io::SafetensorsReader& file, const std::string& prefix,
                                            std::string_view key);

/// Throws IoError if a setting that the program has not stated may be another in the file.
void check_hidden_settings(const io::SafetensorsReader& file, const std::string& prefix,
                           const std::vector<HiddenSetting>& settings);

/// Records and checks the settings of a checkpoint's model.
void transfer_hidden_settings(StateWriter& writer, const std::vector<HiddenSetting>& settings);
void transfer_hidden_settings(StateReader& reader, const std::vector<HiddenSetting>& settings);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/hidden_settings.ipp>
#endif
