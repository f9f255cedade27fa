// A text as a list of characters, and the numbers that stand for them.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/text/characters.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gpt {

/// The characters that a text has, numbered in their order.
class Alphabet {
 public:
  explicit Alphabet(std::string_view text) {
    std::set<std::string> found;
    sampan::text::for_each_character(text, [&](const std::string& character) { found.insert(character); });
    characters_.assign(found.begin(), found.end());
  }

  sampan::Index size() const { return std::ssize(characters_); }

  std::vector<std::int64_t> encode(std::string_view text) const {
    std::vector<std::int64_t> ids;
    sampan::text::for_each_character(text, [&](const std::string& character) {
      const auto found = std::ranges::lower_bound(characters_, character);
      if (found == characters_.end() || *found != character) {
        throw sampan::ValueError("the model's text has no '" + character + "'");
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
inline std::string read_text(const std::string& path, const std::string& encoding) {
  std::string text;
  sampan::io::LineReader lines(path, encoding);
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
