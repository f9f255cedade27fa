// Which column of a pair file is which.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <sampan/text/pair_columns.hpp>
#include <sampan/text/pair_rows.hpp>
#include <span>
#include <string>
#include <vector>

namespace sampan {
namespace text {

/// What a line of a pair file holds.
enum class PairKind : std::uint8_t {
  triples,        ///< query, positive, negative
  labeled,        ///< query, title, label; or query id, label, query, title
  maybe_labeled,  ///< either of those, or query and title alone
  scored,         ///< as `labeled`, with any real number for a label
  maybe_scored,   ///< that, or query and title alone
  positives,      ///< query and positive, with or without a negative
};

/// Options of the readers of pair files.
///
/// The columns' roles come from `columns`, or else from their names; see PairColumn. Without either, the first 200 rows
/// (fewer if they pass 16 MiB) must leave one reading:
/// - two columns of texts, or three for a triple;
/// - two of texts and one of labels or scores, in any place, with columns of ids ignored;
/// - query id, label, query, title, as in AnyQ; or query id, query, title, label.
///
/// Numbers beside words, codes such as `doc-17`, and a few short words that keep repeating are not taken for texts, but
/// in a file of token ids a text can be one number. A first row that may be a header of unknown names needs `header`. A
/// title above a header, and a repeated header, are passed over. With `delimiter`, the file is a table whatever it
/// starts with. In JSON, `columns` follows the keys in the order in which they first appear.
struct PairFileOptions {
  PairKind kind = PairKind::labeled;
  Index classes = Index{1} << 31;  ///< labels that are numbers are from 0 up to this
  /// Passes over a malformed line, and counts it. By default it is an IoError.
  bool skip_bad_lines = false;

  // By default these are found from the file.
  std::vector<PairColumn> columns{};
  std::optional<bool> header = std::nullopt;
  std::optional<char> delimiter = std::nullopt;

  /// For labels that are words: the name of each class, in any letter case. See find_labels.
  std::vector<std::string> label_names{};
  std::string encoding = "UTF-8";  ///< a name from `iconv -l`
};

}  // namespace text

namespace detail {

inline bool wants_scores(sampan::text::PairKind kind) {
  return kind == sampan::text::PairKind::scored || kind == sampan::text::PairKind::maybe_scored;
}

/// What the options and the first rows show. It refuses a file whose roles they leave open.
class PairLayout {
  using Column = sampan::text::PairColumn;
  using Kind = sampan::text::PairKind;
  using enum sampan::text::PairColumn;

 public:
  PairLayout(const std::filesystem::path& path, const sampan::text::PairFileOptions& options);

  std::size_t width() const { return columns_.size(); }
  /// A header can come again, where files have been joined.
  bool is_data(const TableRow& row) const {
    return header_.line == 0 || (row.line > header_.line && row.cells != header_.cells);
  }
  /// Gives the row a cell for each column, or throws a ValueError.
  void fit(PairRow& row) const;

  /// The label or the score that is used, whichever it is, has the role `label`.
  std::optional<std::size_t> place_of(Column column) const;
  bool has_scores() const { return has_scores_; }
  bool has_word_labels() const { return has_word_labels_; }
  /// Whether a label's cell is a mark for a pair on which the annotators did not agree, or that was not scored.
  bool marks_no_label(std::string_view cell) const;

 private:
  using Rows = std::span<const TableRow>;

  Index count(Column column) const { return std::ranges::count(columns_, column); }
  bool needs_label() const { return kind_ == Kind::labeled || kind_ == Kind::scored; }
  bool takes_label() const { return kind_ != Kind::triples && kind_ != Kind::positives; }
  std::string names(std::string_view quote = "") const;

  /// Returns the rows below it.
  Rows find_header(Rows rows, std::optional<bool> stated, const io::LineReader& lines);

  // These set the likeliest roles, and return what leaves them in doubt, or nothing.
  std::string assign_by_names(Rows rows);
  std::string assign_by_content(Rows rows);

  /// AnyQ's layouts, where a text can be one number. False if it is none of them.
  bool assign_to_token_ids(Rows rows);
  /// Gives the titles their roles by their order.
  void order_texts(std::vector<std::size_t> places);
  void choose_label(Rows rows);
  std::string misfit() const;

  Kind kind_;
  std::vector<Column> columns_;
  TableRow header_;
  Index title_line_ = 0;    ///< a first row of one cell, which no header follows
  std::string separators_;  ///< as a message calls them
  bool has_keys_ = false;
  bool has_notes_ = false;  ///< any further cells, after the last column
  bool has_scores_ = false;
  bool has_word_labels_ = false;
  bool is_inference_ = false;
  std::size_t first_annotator_ = 0;  ///< if positive, as many labels as there were annotators start here
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/pair_layout.ipp>
#endif
