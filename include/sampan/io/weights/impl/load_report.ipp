// The bodies of io/weights/load_report.hpp.
#pragma once

#include <sampan/io/weights/load_report.hpp>

namespace sampan::io {

SAMPAN_BODY std::string LoadReport::to_string() const {
  using detail::in_quotes;
  std::string out;
  for (const std::string& name : missing) out += detail::text("  missing from the file: ", in_quotes(name), "\n");
  for (const std::string& name : unexpected) out += detail::text("  not in the model: ", in_quotes(name), "\n");
  for (const auto& [name, in_file, in_model] : mismatched) {
    out += detail::text("  ", in_quotes(name), " is ", in_file, " in the file, but ", in_model, " in the model\n");
  }
  for (const std::string& name : ignored) out += detail::text("  ignored by the map: ", in_quotes(name), "\n");
  return out;
}

}  // namespace sampan::io
