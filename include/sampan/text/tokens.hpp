// Cutting a text into tokens.
#pragma once

#include <sampan/io/files/line_reader.hpp>
#include <string>
#include <string_view>

namespace sampan {
namespace text {

/// How a text is cut into tokens.
struct TokenOptions {
  bool lowercase = false;   ///< of ASCII letters only
  bool characters = false;  ///< each code point is a token, for languages that are written without spaces
  /// A word that the vocabulary lacks becomes id 0. By default it is dropped.
  bool keep_unknown = false;

  friend bool operator==(const TokenOptions&, const TokenOptions&) = default;
};

}  // namespace text

namespace detail {

/// Calls `use(std::string_view)` for each token. Spaces of any kind and number divide them.
template <class Use>
void for_each_token(std::string_view rest, const sampan::text::TokenOptions& options, const Use& use) {
  if (!is_utf8(rest)) fail<ValueError>("the text ", in_quotes(rest), " is not UTF-8; convert it, as with iconv");
  const std::string lower = options.lowercase ? lowercased(rest) : std::string();
  if (options.lowercase) rest = lower;
  while (!rest.empty()) {
    std::size_t length = space_length(rest);
    if (length == 0) {
      length = utf8_length(rest);
      while (!options.characters && length < rest.size() && space_length(rest.substr(length)) == 0) ++length;
      use(rest.substr(0, length));
    }
    rest.remove_prefix(length);
  }
}

}  // namespace detail
}  // namespace sampan
