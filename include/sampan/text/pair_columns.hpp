// What one column of a pair file shows of its role: by its name, and by its first cells.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <sampan/io/tables/table_reader.hpp>
#include <span>
#include <string>
#include <string_view>

namespace sampan {
namespace text {

/// In a triple, the title is the positive. A label and a score stand in for each other where a file has only one.
///
/// A header or a JSON key gives a role by these names, among others. Letter case, spaces, `_`, `-`, `.` and `#` do not
/// count.
/// - query: `query`, `question`, `anchor`, `premise`, `qtext`
/// - title: `title`, `positive`, `answer`, `hypothesis`, `passage`, `atext`
/// - either, by its number or letter: `sentence1`, `question2`, `text_a`, `sent0`, `#1 String`
/// - negative: `negative`, `neg`, `hard_neg`
/// - label: `label`, `gold_label`, `is_duplicate`, `relevance`, `Quality`, `entailment_judgment`
/// - score: `score`, `similarity`, `relatedness_score`
/// - query_id: `qid`, `query_id`
/// - ignored: `id`, `index`, `genre`, `label1`, any that ends in `_id` or `ID`, and an empty one
///
/// A column of another name is ignored if the known names fill every role. It fills an open role only if no other
/// column could, and is never taken for a negative.
enum class PairColumn : std::uint8_t { query, title, negative, label, query_id, ignored, score };

}  // namespace text

namespace detail {

std::optional<Index> written_label(std::string_view cell);

/// A comma is a decimal mark, since scores do not run into thousands.
std::optional<double> written_score(std::string_view cell);

struct ColumnName {
  explicit ColumnName(std::string_view cell);

  std::string stem;    ///< "sentence", of "Sentence_B"
  std::string suffix;  ///< its "b", or a number
  /// Nothing for an unknown name. Any text but a query or a negative is a title here.
  std::optional<sampan::text::PairColumn> role;
};

enum class ColumnContent : std::uint8_t {
  empty,
  texts,        ///< words, or several token ids
  wholes,       ///< labels, scores or single token ids
  reals,        ///< scores
  categories,   ///< a few words, again and again
  identifiers,  ///< such as row numbers, or "doc-17"
};

/// What most of a column's cells are.
ColumnContent column_content(std::span<const TableRow> rows, std::size_t place);

/// Whether more than half of the column's cells that are not empty pass.
bool mostly(std::span<const TableRow> rows, std::size_t place, bool (*test)(std::string_view));

/// As row numbers do.
bool counts_upwards(std::span<const TableRow> rows, std::size_t place);

/// `words` has a space before and after each.
bool is_listed(std::string_view word, std::string_view words);

bool is_token_ids(std::string_view cell);
/// One word of ASCII.
bool is_plain_word(std::string_view cell);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/pair_columns.ipp>
#endif
