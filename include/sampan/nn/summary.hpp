// A table of a module's parts.
#pragma once

#include <algorithm>
#include <array>
#include <sampan/tensor/members.hpp>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace sampan {

namespace nn {

/// Numbers of values. A tied parameter counts once.
struct ParameterCount {
  Index trainable = 0;
  Index frozen = 0;
  Index total() const { return trainable + frozen; }
};

}  // namespace nn

namespace detail {

/// Without namespaces and template arguments, taken from the compiler's name for this function.
template <class Type>
std::string short_type_name() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find("Type = ") + 7);
  name = name.substr(0, name.find_first_of(";]"));
  if (name.back() == '>') {
    std::size_t open = name.size();
    for (int depth = 0; --open > 0;) {
      depth += static_cast<int>(name[open] == '>') - static_cast<int>(name[open] == '<');
      if (depth == 0) break;
    }
    if (name.substr(open).starts_with("<lambda")) return "lambda";
    name = name.substr(0, open);
  }
  if (name.find("(lambda at") != std::string_view::npos) return "lambda";
  return std::string(name.substr(name.rfind(':') + 1));
}

/// As in "1,234,567".
std::string with_separators(Index count);

class ParameterTally {
 public:
  /// False if the parameter has been met before.
  bool add(const Value& parameter);
  nn::ParameterCount count() const { return count_; }

 private:
  std::unordered_set<const Node*> seen_;
  nn::ParameterCount count_;
};

/// A name, a description and a count.
using SummaryRow = std::array<std::string, 3>;

std::string format_summary(const std::vector<SummaryRow>& rows, nn::ParameterCount count);

}  // namespace detail

namespace nn {

/// The number of a module's parameter values.
template <Module M>
ParameterCount count_parameters(const M& module) {
  detail::ParameterTally tally;
  const auto add = [&](const std::string& /*name*/, const auto& parameter) { tally.add(detail::value_of(parameter)); };
  for_each_parameter(module, add);
  return tally.count();
}

/// A line for each layer and parameter, then the totals. A module's `describe()`, if it has one, gives its line.
template <Module M>
std::string summary(const M& module) {
  std::vector<detail::SummaryRow> rows;
  detail::ParameterTally tally;
  detail::visit(module, [&]<class Part>(const std::string& path, [[maybe_unused]] const Part& part) {
    const std::string name = path.empty() ? "(model)" : path;
    if constexpr (detail::is_parameter<Part>) {
      const bool first = tally.add(detail::value_of(part));
      rows.push_back({name, detail::text("  ", part.dims(), part.frozen() ? " frozen" : "", first ? "" : " tied"),
                      first ? detail::with_separators(part.size()) : ""});
    } else if constexpr (requires { part.describe(); }) {
      rows.push_back({name, part.describe(), ""});
    } else if constexpr (!detail::is_buffer<Part>) {
      rows.push_back({name, detail::short_type_name<Part>(), ""});
    }
  });
  return detail::format_summary(rows, tally.count());
}

}  // namespace nn
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/nn/impl/summary.ipp>
#endif
