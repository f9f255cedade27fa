// The bodies of engine/attributes.hpp.
#pragma once

#include <sampan/engine/attributes.hpp>

namespace sampan::detail {

SAMPAN_BODY void AttributeList::take(const char* names, std::initializer_list<AttributeValue> values) {
  std::string_view rest = names;
  for (const AttributeValue& value : values) {
    const std::size_t comma = rest.find(", ");
    attributes.push_back({rest.substr(0, comma), value});
    if (comma != std::string_view::npos) rest.remove_prefix(comma + 2);
  }
}

}  // namespace sampan::detail
