// The bodies of data/tensor_dataset.hpp.
#pragma once

#include <sampan/data/tensor_dataset.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE Array gather_host_rows(const Array& source, std::span<const Index> indices) {
  Array rows(Cpu::memory(), source.dtype(), source.dims().with(0, static_cast<Index>(indices.size())));
  if (rows.size() == 0) return rows;
  const Index row_stride = source.strides()[0] * static_cast<Index>(size_of(source.dtype()));
  auto* to = rows.data<std::byte>();
  for (const Index index : indices) to = pack_elements(to, source.data<std::byte>() + index * row_stride, source, 1);
  return rows;
}

}  // namespace sampan::detail
