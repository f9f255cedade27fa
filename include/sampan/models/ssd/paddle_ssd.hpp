// The variables of Paddle's MobileNet-SSD, under Sampan's names.
#pragma once

#include <cstddef>
#include <filesystem>
#include <sampan/io/weights/paddle_variable.hpp>
#include <sampan/io/weights/safetensors_writer.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

bool is_paddle_ssd_folder(const std::filesystem::path& folder);

/// The content of a safetensors file. The backbone must be whole; the extras and the heads can be absent.
std::vector<std::byte> paddle_ssd_as_safetensors(const std::filesystem::path& folder);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/models/ssd/impl/paddle_ssd.ipp>
#endif
