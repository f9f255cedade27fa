// The bodies of io/tables/spelling.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/io/files/printable.hpp>
#include <sampan/io/tables/spelling.hpp>
#include <utility>

namespace sampan::detail {

inline char32_t small_letter(char32_t letter) {
  const auto is_in = [letter](char32_t first, char32_t last) { return letter >= first && letter <= last; };
  if (is_in(U'A', U'Z') || is_in(U'À', U'Ö') || is_in(U'Ø', U'Þ') || is_in(0x391, 0x3ab) || is_in(0x410, 0x42f))
    return letter + 32;
  if (is_in(0x400, 0x40f)) return letter + 80;
  // In these runs, each capital stands just before its small letter.
  constexpr std::array<std::u32string_view, 9> runs{U"Āį", U"Ĺň", U"Ŋŷ", U"Źž", U"Ơơ", U"Ưư", U"Șț", U"Ґҿ", U"Ạỹ"};
  for (const std::u32string_view run : runs) {
    if (is_in(run[0], run[1])) return letter + 1 - (letter - run[0]) % 2;
  }
  return letter == U'ς' ? U'σ' : letter;
}

/// Appends the small letter without its marks, and then those.
inline void append_decomposed(char32_t letter, std::u32string& out) {
  // After each mark come the letters that have it, each followed by what it is without that mark.
  static constexpr std::array<std::pair<char32_t, std::u32string_view>, 19> marks{{
      {0x300, U"àaèeìiòoùuѐеѝиầâằăềêồôờơừưỳy"},
      {0x301, U"áaéeíióoúuýyćcĺlńnŕrśsźzΆΑΈΕΉΗΊΙΌΟΎΥΏΩΐϊάαέεήηίιΰϋόούυώωѓгќкấâắăếêốôớơứư"},
      {0x302, U"âaêeîiôoûuĉcĝgĥhĴjĵjŝsŵwŷyậạệẹộọ"},
      {0x303, U"ãañnõoĩiũuẫâẵăẽeễêỗôỡơữưỹy"},
      {0x304, U"āaēeīiōoūu"},
      {0x306, U"ăaĕeğgĭiŏoŭuйиўуặạ"},
      {0x307, U"ċcėeġgİiżz"},
      {0x308, U"äaëeïiöoüuÿyŸyϊιϋυёеїі"},
      {0x309, U"ảaẩâẳăẻeểêỉiỏoổôởơủuửưỷy"},
      {0x30a, U"åaůu"},
      {0x30b, U"őoűu"},
      {0x30c, U"čcďděeľlňnřršsťtžz"},
      {0x31b, U"ơoưu"},
      {0x323, U"ạaẹeịiọoợơụuựưỵy"},
      {0x326, U"șsțt"},
      {0x327, U"çcĢgģgĶkķkļlņnŗrşsţt"},
      {0x328, U"ąaęeįiųu"},
      {0x3099,
       U"がかぎきぐくげけごこざさじしずすぜせぞそだたぢちづつでてどとばはびひぶふべへぼほゔう"
       U"ガカギキグクゲケゴコザサジシズスゼセゾソダタヂチヅツデテドトバハビヒブフベヘボホヴウ"},
      {0x309a, U"ぱはぴひぷふぺへぽほパハピヒプフペヘポホ"},
  }};
  if (letter >= 0xac00 && letter <= 0xd7a3) {
    // A Hangul syllable is a consonant, one of 21 vowels, and perhaps one of 27 final consonants.
    const char32_t syllable = letter - 0xac00;
    out += {static_cast<char32_t>(0x1100 + syllable / 28 / 21), static_cast<char32_t>(0x1161 + syllable / 28 % 21)};
    if (syllable % 28 > 0) out += static_cast<char32_t>(0x11a7 + syllable % 28);
    return;
  }
  letter = small_letter(letter);
  for (std::size_t mark = 0; letter >= 0x80 && mark < marks.size(); ++mark) {
    const std::u32string_view letters = marks[mark].second;
    for (std::size_t at = 0; at < letters.size(); at += 2) {
      if (letters[at] != letter) continue;
      append_decomposed(letters[at + 1], out);
      out += marks[mark].first;
      return;
    }
  }
  out += letter;
}

SAMPAN_BODY std::u32string folded(std::string_view name) {
  std::u32string out;
  while (!name.empty()) {
    std::size_t length = space_length(name);
    if (length == 0) {
      length = std::max<std::size_t>(utf8_length(name), 1);
      char32_t letter = static_cast<unsigned char>(name[0]) & (length == 1 ? 0xffU : 0x7fU >> length);
      for (const char byte : name.substr(1, length - 1)) letter = letter << 6 | (byte & 0x3fU);
      append_decomposed(letter, out);
    } else if (!out.ends_with(U' ')) {
      out += U' ';
    }
    name.remove_prefix(length);
  }
  return out;
}

SAMPAN_BODY std::u32string loosely_spelt(std::string_view name) {
  const std::size_t last = name.find_last_not_of('.');
  return folded(last == std::string_view::npos ? name : name.substr(0, last + 1));
}

SAMPAN_BODY const char* spelling_difference(std::string_view one, std::string_view other) {
  if (folded(one) != folded(other)) return "the full stop at its end";
  return lowercased(one) == lowercased(other) ? "letter case"
                                              : "letter case, spaces or the Unicode form of its letters";
}

}  // namespace sampan::detail
