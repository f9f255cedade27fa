// The bodies of text/pair_columns.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/text/pair_columns.hpp>
#include <set>
#include <vector>

namespace sampan::detail {

SAMPAN_BODY std::optional<Index> written_label(std::string_view cell) {
  if (const std::optional<Index> label = written_integer(cell)) return label;
  // True, false and 1E+00 all have the letter.
  const std::optional<double> value =
      cell.find_first_of("eE") != std::string_view::npos ? written_number(cell, '.') : std::nullopt;
  const bool is_whole =
      value && *value >= 0 && *value < 1e9 && *value == static_cast<double>(static_cast<Index>(*value));
  return is_whole ? std::optional(static_cast<Index>(*value)) : std::nullopt;
}

SAMPAN_BODY std::optional<double> written_score(std::string_view cell) {
  if (cell.find(' ') != std::string_view::npos) return std::nullopt;  // "1 200" is two token ids
  const std::optional<double> value = written_number(cell, cell.find('.') == std::string_view::npos ? ',' : '.');
  return value && std::abs(*value) < 1e30 ? value : std::nullopt;
}

SAMPAN_BODY bool is_listed(std::string_view word, std::string_view words) {
  return word.size() < 30 && is_plain_word(word) && words.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

inline std::optional<sampan::text::PairColumn> role_of_stem(std::string_view stem, bool is_numbered) {
  using enum sampan::text::PairColumn;
  if (stem.size() > 5 && stem.ends_with("text") && stem != "context" && stem != "labeltext") stem.remove_suffix(4);
  if (is_listed(stem, " qid queryid questionid ")) return is_numbered ? ignored : query_id;
  // Numbered labels are those of single annotators.
  if (is_listed(stem,
                " label labels goldlabel relevance relevant isduplicate duplicate quality "
                "entailment entailmentlabel entailmentjudgment entailmentjudgement isparaphrase ")) {
    return is_numbered ? ignored : label;
  }
  if (is_listed(stem, " score goldscore sim similarity similarityscore relatedness relatednessscore rating "))
    return score;
  if (is_listed(stem, " query question anchor qtext premise q ")) return is_numbered ? title : query;
  if (is_listed(stem, " neg negative hardneg hardnegative negtitle ")) return negative;
  if (is_listed(stem,
                " title pos positive postitle answer atext candidate doc document passage text sent sentence "
                "string left right hypothesis context ")) {
    return title;
  }
  const bool is_other = stem.empty() || is_listed(stem,
                                                  " id idx index oldindex unnamed uid guid pid sid docid pairid "
                                                  "testid genre filename year split dataset ");
  return is_other || (stem == "source" && is_numbered) ? std::optional(ignored) : std::nullopt;
}

SAMPAN_BODY ColumnName::ColumnName(std::string_view cell) {
  const std::string lower = lowercased(cell.substr(0, 100));
  for (const char letter : lower) {
    if (letter >= '0' && letter <= '9') {
      suffix += letter;
    } else if (std::string_view(" _-#.:").find(letter) == std::string_view::npos) {
      stem += letter;
    }
  }
  role = role_of_stem(stem, !suffix.empty());
  if (stem == "s" && !suffix.empty()) role = sampan::text::PairColumn::title;
  if (stem.empty() && !suffix.empty()) role.reset();
  if (role) return;
  if (stem.size() > 1 && stem.back() >= 'a' && stem.back() <= 'c') {
    const std::string shorter = stem.substr(0, stem.size() - 1);
    if (role_of_stem(shorter, true) == sampan::text::PairColumn::title) {
      role = sampan::text::PairColumn::title;
      suffix = stem.back();
      stem = shorter;
    }
  }
  if (lower.ends_with("_id") || lower.ends_with(" id") || cell.ends_with("ID") || cell.ends_with("Id"))
    role = sampan::text::PairColumn::ignored;
}

SAMPAN_BODY bool is_token_ids(std::string_view cell) {
  return (!cell.empty() && cell.find_first_not_of("0123456789.,- ") == std::string_view::npos) || written_label(cell);
}

SAMPAN_BODY bool is_plain_word(std::string_view cell) {
  return !cell.empty() && std::ranges::all_of(cell, [](unsigned char letter) { return letter > ' ' && letter < 0x80; });
}

inline std::vector<std::string_view> filled_cells(std::span<const TableRow> rows, std::size_t place) {
  std::vector<std::string_view> cells;
  for (const TableRow& row : rows) {
    if (place < row.cells.size() && !row.cells[place].empty()) cells.emplace_back(row.cells[place]);
  }
  return cells;
}

SAMPAN_BODY bool mostly(std::span<const TableRow> rows, std::size_t place, bool (*test)(std::string_view)) {
  const std::vector<std::string_view> cells = filled_cells(rows, place);
  return 2 * std::ranges::count_if(cells, test) > std::ssize(cells);
}

SAMPAN_BODY bool counts_upwards(std::span<const TableRow> rows, std::size_t place) {
  const std::vector<std::string_view> cells = filled_cells(rows, place);
  const auto breaks = [](std::string_view one, std::string_view next) {
    const Index number = written_label(next).value_or(-1);
    return number <= 0 || written_label(one) != number - 1;
  };
  return cells.size() > 2 && std::ranges::adjacent_find(cells, breaks) == cells.end();
}

SAMPAN_BODY ColumnContent column_content(std::span<const TableRow> rows, std::size_t place) {
  using enum ColumnContent;
  const std::vector<std::string_view> cells = filled_cells(rows, place);
  if (cells.empty()) return empty;
  const std::size_t distinct = std::set(cells.begin(), cells.end()).size();
  const auto is = [&](bool (*test)(std::string_view)) { return mostly(rows, place, test); };
  if (is([](std::string_view cell) { return written_label(cell).has_value(); })) {
    const bool is_large = is([](std::string_view cell) { return written_label(cell) > 100; });
    return is_large || counts_upwards(rows, place) || (distinct > 20 && distinct == cells.size()) ? identifiers
                                                                                                  : wholes;
  }
  if (is([](std::string_view cell) { return written_score(cell).has_value(); })) return reals;
  if (is(is_token_ids)) return texts;
  if (is([](std::string_view cell) {
        return is_listed(lowercased(cell),
                         " entailment not_entailment neutral contradiction yes no positive negative ");
      })) {
    return categories;
  }
  const auto is_short = [](std::string_view cell) { return cell.size() <= 20 && std::ranges::count(cell, ' ') < 2; };
  // Queries repeat too, but they stand first and are seldom one word.
  const bool repeats = is(is_plain_word) ? distinct < cells.size() : place > 0 && 4 * distinct <= cells.size();
  const bool has_digits = is([](std::string_view cell) {
    return is_plain_word(cell) && cell.find_first_of("0123456789") != std::string_view::npos;
  });
  if (distinct > 1 && distinct <= 10 && repeats && std::ranges::all_of(cells, is_short) && (place > 0 || !has_digits))
    return categories;
  return has_digits ? identifiers : texts;
}

}  // namespace sampan::detail
