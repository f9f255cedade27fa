// Recording modules' hidden settings in a file of weights, and holding a model to them.
#pragma once

#include <sampan/io/weights/safetensors_reader.hpp>
#include <sampan/tensor/hidden_setting.hpp>
#include <vector>

namespace sampan::detail {

/// Modules that differ in a setting share its key, under which their values are listed in order.
io::Metadata with_hidden_settings(io::Metadata metadata, const std::vector<HiddenSetting>& settings);

/// Throws IoError if a setting that the program has not stated may be another in the file.
void check_hidden_settings(const io::SafetensorsReader& file, const std::vector<HiddenSetting>& settings);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/weights/impl/hidden_settings.ipp>
#endif
