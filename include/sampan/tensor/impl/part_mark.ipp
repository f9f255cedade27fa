// The bodies of tensor/part_mark.hpp.
#pragma once

#include <sampan/tensor/part_mark.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE PartMark::PartMark() noexcept : set_(&context().parts) { set_->add(this); }

SAMPAN_BODY SAMPAN_NOINLINE PartMark::~PartMark() { set_->remove(this); }

SAMPAN_BODY SAMPAN_NOINLINE void refuse_unlisted_parts(AddressRange module, std::span<const AddressRange> named,
                                                       std::string_view list, const std::string& path) {
  if (!context().parts.has_any(module, named)) return;
  fail<ValueError>("SAMPAN_MEMBERS(", list, ") of ", path.empty() ? "the model" : path,
                   " leaves out a member with parameters, buffers or a mode, which would not be trained, saved or "
                   "switched by nn::eval; add it to the list, or add the line SAMPAN_LEFT_OUT(member)");
}

}  // namespace sampan::detail
