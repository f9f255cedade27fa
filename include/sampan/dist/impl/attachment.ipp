// The bodies of dist/attachment.hpp.
#pragma once

#include <sampan/dist/attachment.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE Attachment checked_attachment(Attachment attachment) {
  if (attachment.engine->exchange != nullptr) fail<ValueError>("attach: this optimizer belongs to a job already");
  attachment.engine->refuse_averaged("attach it");
  std::vector<StateEntry> distinct;
  const auto is_listed = [&](const Array& array) {
    return std::ranges::any_of(distinct, [&](const StateEntry& entry) { return entry.array.shares_storage(array); });
  };
  for (StateEntry& entry : attachment.entries) {
    if (!is_listed(entry.array)) distinct.push_back(std::move(entry));
  }
  attachment.engine->parameters.for_each([&](const Tracked& tracked) {
    if (is_listed(tracked.value)) return;
    fail<ValueError>("attach: the optimizer's '", tracked.names.front(), "' is no part of this model");
  });
  attachment.entries = std::move(distinct);
  return attachment;
}

}  // namespace sampan::detail
