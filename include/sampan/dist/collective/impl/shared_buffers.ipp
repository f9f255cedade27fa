// The bodies of dist/collective/shared_buffers.hpp.
#pragma once

#include <sampan/dist/collective/shared_buffers.hpp>

namespace sampan::detail {

SAMPAN_BODY void SharedBuffers::add(const Array& array) {
  std::erase_if(buffers_, [&](const Buffer& buffer) { return buffer.array.shares_storage(array); });
  buffers_.push_back({array, array.storage().version()});
}

SAMPAN_BODY std::vector<std::uint8_t> SharedBuffers::written() const {
  std::vector<std::uint8_t> flags;
  flags.reserve(buffers_.size());
  for (const Buffer& buffer : buffers_) flags.push_back(buffer.array.storage().version() != buffer.version ? 1 : 0);
  return flags;
}

SAMPAN_BODY void SharedBuffers::reconcile(Communicator& communicator, const Statements& all, std::size_t leader) {
  double samples = 0;
  for (const Statement& each : all) {
    if (each.has_written.size() != buffers_.size()) Statement::report_garbled();
    samples += each.contribution.samples;
  }
  const double own_samples = all[static_cast<std::size_t>(communicator.rank())].contribution.samples;
  std::map<DType, std::vector<Buffer*>> due;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (std::ranges::none_of(all, [&](const Statement& each) { return each.has_written[i] != 0; })) continue;
    due[buffers_[i].array.dtype()].push_back(&buffers_[i]);
  }
  for (const auto& [dtype, buffers] : due) {
    Index size = 0;
    for (const Buffer* buffer : buffers) size += buffer->array.size();
    const Array own(communicator.memory(), dtype, {size});
    for_each_part(own, buffers, [](const Array& part, Buffer& buffer) { part.overwrite(buffer.array); });
    const Array agreed =
        agree_on(communicator, own, static_cast<Index>(leader), samples > 0 ? own_samples / samples : 0);
    for_each_part(agreed, buffers, [](const Array& part, Buffer& buffer) {
      buffer.array.overwrite(part);
      buffer.version = buffer.array.storage().version();
    });
  }
}

SAMPAN_BODY void SharedBuffers::for_each_part(const Array& packed, const std::vector<Buffer*>& buffers,
                                              void (*visit)(const Array& part, Buffer& buffer)) {
  Index offset = 0;
  for (Buffer* buffer : buffers) {
    visit(packed.sliced(0, offset, buffer->array.size()), *buffer);
    offset += buffer->array.size();
  }
}

SAMPAN_BODY Array SharedBuffers::agree_on(Communicator& communicator, const Array& own, Index leader, double share) {
  Array agreed = own.copied_to(own.memory());
  communicator.start_broadcast(agreed, leader);
  communicator.wait();
  if (own.dtype() != DType::f32 && own.dtype() != DType::f64) return agreed;
  const CollectiveKernels kernels = communicator.kernels(own.dtype());
  if (share == 0) {
    own.memory().zero(own.address(), own.bytes());
  } else {
    kernels.scale_difference(own, share, agreed, own);
  }
  communicator.start_sum(own);
  communicator.wait();
  kernels.scale_difference(agreed, 1, agreed, own);
  return agreed;
}

}  // namespace sampan::detail
