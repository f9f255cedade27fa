// A text as a list of characters, and the numbers that stand for them.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <sampan/io/line_reader.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gpt {

/// Calls `visit` with each character in UTF-8. A byte that is not UTF-8 is taken for Latin-1.
template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const std::size_t length = sampan::detail::utf8_length(text);
    const auto byte = static_cast<unsigned char>(text[0]);
    visit(length > 0 ? std::string(text.substr(0, length))
                     : std::string{static_cast<char>(0xc0 | byte >> 6), static_cast<char>(0x80 | (byte & 0x3f))});
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
}

/// The characters that a text has, numbered in their order.
class Alphabet {
 public:
  explicit Alphabet(std::string_view text) {
    std::set<std::string> found;
    for_each_character(text, [&](const std::string& character) { found.insert(character); });
    characters_.assign(found.begin(), found.end());
  }

  sampan::Index size() const { return std::ssize(characters_); }

  std::vector<std::int64_t> encode(std::string_view text) const {
    std::vector<std::int64_t> ids;
    for_each_character(text, [&](const std::string& character) {
      const auto found = std::ranges::lower_bound(characters_, character);
      if (found == characters_.end() || *found != character) {
        throw sampan::ValueError("the model's text has no " + sampan::detail::in_quotes(character));
      }
      ids.push_back(found - characters_.begin());
    });
    return ids;
  }

  std::string decode(const std::vector<std::int64_t>& ids) const {
    std::string text;
    for (const std::int64_t id : ids) text += characters_.at(static_cast<std::size_t>(id));
    return text;
  }

  std::string to_string() const {
    std::string all;
    for (const std::string& character : characters_) all += character;
    return all;
  }

 private:
  std::vector<std::string> characters_;
};

/// Every line ends in a line feed, however the file was saved.
inline std::string read_text(const std::string& path) {
  std::string text;
  sampan::io::LineReader lines(path);
  while (const auto line = lines.next()) text.append(*line) += '\n';
  return text;
}

inline std::string checksum_of(std::string_view text) {
  return std::to_string(crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

inline std::string generated_text() {
  constexpr std::array<std::array<std::string_view, 4>, 5> choices{
      {{"The old ", "The red ", "A small ", "A slow "},
       {"boat ", "ferry ", "heron ", "barge "},
       {"drifts past ", "waits by ", "returns to ", "leaves "},
       {"the harbour ", "the reeds ", "a bridge ", "the market "},
       {"at dawn.\n", "in the rain.\n", "at night.\n", "again.\n"}}};
  std::minstd_rand random(1);  // NOLINT(cert-msc*): the same text in every run
  std::string text;
  for (int line = 0; line < 2000; ++line) {
    for (const auto& words : choices) text += words[random() / 256 % words.size()];
  }
  return text;
}

}  // namespace gpt
