// The bodies of dist/environment/variable.hpp.
#pragma once

#include <sampan/dist/environment/variable.hpp>

namespace sampan::detail::environment {

SAMPAN_BODY std::string_view without_spaces(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(spaces)));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

SAMPAN_BODY std::string lowered(std::string_view text) {
  std::string out(text);
  for (char& letter : out) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return out;
}

SAMPAN_BODY std::optional<Index> number_in(std::string_view text, Index least, Index most) {
  Index number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least || number > most) return std::nullopt;
  return number;
}

SAMPAN_BODY Variable::Variable(const char* variable_name) : name(variable_name) {
  if (const char* const given = std::getenv(name)) value = without_spaces(given);  // NOLINT(concurrency-mt-unsafe)
}

SAMPAN_BODY void Variable::refuse(std::string_view expected) const {
  fail<ValueError>(name, " must be ", expected, ", but it is ", value.empty() ? "not set" : in_quotes(value));
}

SAMPAN_BODY Index Variable::number(Index least, Index most) const {
  const std::optional<Index> found = number_in(value, least, most);
  if (!found) refuse(text("a whole number from ", least, " to ", most));
  return *found;
}

SAMPAN_BODY std::uint16_t Variable::port_or(std::uint16_t usual) const {
  return value.empty() ? usual : static_cast<std::uint16_t>(number(1, 65535));
}

SAMPAN_BODY bool Variable::is_on() const {
  const std::string word = lowered(value);
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word.empty() || word == "0" || word == "false" || word == "off" || word == "no") return false;
  refuse("1 or 0 (or true or false)");
}

SAMPAN_BODY Variable first_set(std::initializer_list<const char*> names) {
  for (const char* const name : names) {
    if (Variable variable(name); variable) return variable;
  }
  return Variable(*names.begin());
}

}  // namespace sampan::detail::environment
