// How a part that SAMPAN_MEMBERS leaves out is found in a class whose fields the compiler cannot count.
#pragma once

#include <sampan/core/address_set.hpp>
#include <sampan/core/global_state.hpp>
#include <span>
#include <string>
#include <string_view>

namespace sampan::detail {

/// A member of each parameter, buffer and mode. Its address is on record for as long as it lives.
class PartMark {
 public:
  PartMark() noexcept;
  PartMark(const PartMark& /*other*/) noexcept : PartMark() {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): a mark stays where it is.
  PartMark& operator=(const PartMark& /*other*/) noexcept { return *this; }
  ~PartMark();

 private:
  AddressSet* set_;  ///< a plug-in that cannot see the program's context has its own
};

/// Throws if a mark lies in `module`, outside the members that it has `named`.
void refuse_unlisted_parts(AddressRange module, std::span<const AddressRange> named, std::string_view list,
                           const std::string& path);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/tensor/impl/part_mark.ipp>
#endif
