// The bodies of io/checkpoint/weights_checksum.hpp.
#pragma once

#include <sampan/io/checkpoint/weights_checksum.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string checksum_of_entries(std::vector<StateEntry> entries) {
  std::ranges::sort(entries, {}, &StateEntry::name);
  checkpoint::Checksum checksum;
  for (const StateEntry& entry : entries) {
    if (entry.array.memory().is_remote()) continue;
    WriterAccess::stream(entry.array, entry.file_axes, [&](std::span<const std::byte> piece) { checksum.add(piece); });
  }
  return checksum.to_string();
}

}  // namespace sampan::detail
