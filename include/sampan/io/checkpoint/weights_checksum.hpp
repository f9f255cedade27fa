// A short text by which to tell whether two models have the same weights.
#pragma once

#include <algorithm>
#include <cstddef>
#include <sampan/io/checkpoint/format.hpp>
#include <sampan/io/weights/safetensors_writer.hpp>
#include <sampan/tensor/state.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan {
namespace detail {

std::string checksum_of_entries(std::vector<StateEntry> entries);

}  // namespace detail

namespace io {

/// The CRC-32 of the parameters and buffers, in eight hexadecimal digits. They are taken in the order of their names
/// and in a file's layout, so the device does not matter. Tables that live on parameter servers are left out.
template <Module M>
std::string weights_checksum(const M& model) {
  return detail::checksum_of_entries(detail::collect_state(model));
}

}  // namespace io
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/weights_checksum.ipp>
#endif
