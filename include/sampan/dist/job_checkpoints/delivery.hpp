// Brings a checkpoint from rank 0, which alone can read it, to the other trainers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <sampan/dist/joint_work.hpp>
#include <sampan/io/checkpoint/list.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail::checkpoint {

void pack_info(StatePacker& packer, const std::optional<io::CheckpointInfo>& info);
std::optional<io::CheckpointInfo> unpack_info(StateUnpacker& packed);

template <class Texts>
void pack_texts(StatePacker& packer, const Texts& texts) {
  packer.integer(std::ssize(texts));
  for (const std::string& each : texts) packer.text(each);
}

std::vector<std::string> unpack_texts(StateUnpacker& packed);
void pack_contents(StatePacker& packer, const Contents& contents);
Contents unpack_contents(StateUnpacker& packed);
StateUnpacker from_rank_zero(const JointWork::Gathered& gathered);

/// Sends the tensors that any trainer has `asked` for, each once, and returns this one's. Only rank 0 has a `file`.
std::map<std::string, std::string> deliver_tensors(const JointWork& joint, const File* file, const Contents& contents,
                                                   const JointWork::Gathered& asked);

}  // namespace sampan::detail::checkpoint

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/dist/job_checkpoints/impl/delivery.ipp>
#endif
