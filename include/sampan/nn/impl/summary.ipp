// The bodies of nn/summary.hpp.
#pragma once

#include <sampan/nn/summary.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string with_separators(Index count) {
  std::string digits = text(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

SAMPAN_BODY bool ParameterTally::add(const Value& parameter) {
  if (!seen_.insert(parameter.node.get()).second) return false;
  (parameter.requires_grad() ? count_.trainable : count_.frozen) += parameter.array.size();
  return true;
}

SAMPAN_BODY std::string format_summary(const std::vector<SummaryRow>& rows, nn::ParameterCount count) {
  std::array<std::size_t, 3> widths{};
  for (const SummaryRow& row : rows) {
    for (std::size_t column = 0; column < 3; ++column) widths[column] = std::max(widths[column], row[column].size());
  }
  std::string out;
  for (const auto& [name, description, values] : rows) {
    out.append(name).append(widths[0] + 2 - name.size(), ' ').append(description);
    if (!values.empty()) out.append(widths[1] + 2 - description.size() + widths[2] - values.size(), ' ').append(values);
    out += '\n';
  }
  return out + text(with_separators(count.total()), " parameters: ", with_separators(count.trainable), " trainable, ",
                    with_separators(count.frozen), " frozen\n");
}

}  // namespace sampan::detail
