// The bodies of text/pair_layout.hpp.
#pragma once

#include <sampan/text/pair_layout.hpp>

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

/// What a header's cell says. Any text but a query or a negative is a title here.
inline std::optional<sampan::text::PairColumn> column_named(std::string_view cell) {
  using enum sampan::text::PairColumn;
  std::string name = lowercased(cell);
  std::erase_if(name, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  const bool is_numbered = name.find_last_not_of("0123456789") + 1 < name.size();
  name.erase(name.find_last_not_of("0123456789") + 1);
  if (name.size() > 5 && name.ends_with("text")) name.resize(name.size() - 4);
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (is_one_of({"qid", "queryid", "questionid"})) return is_numbered ? ignored : query_id;
  if (is_one_of({"id", "idx", "index", "docid", "pid"}) || cell.empty()) return ignored;
  if (is_one_of({"label", "relevance", "isduplicate"})) return label;
  if (is_one_of({"query", "question", "anchor", "qtext"})) return is_numbered ? title : query;
  if (is_one_of({"neg", "negative", "hardneg", "hardnegative", "negtitle"})) return negative;
  const bool is_text =
      is_one_of({"title", "pos", "positive", "postitle", "answer", "atext", "candidate", "doc", "document", "passage",
                 "text", "texta", "textb", "sent", "sentence", "left", "right"});
  return is_text ? std::optional(title) : std::nullopt;
}

SAMPAN_BODY PairLayout::PairLayout(const std::filesystem::path& path, const sampan::text::PairFileOptions& options)
    : delimiter_(options.delimiter ? *options.delimiter : find_delimiter(path, "\t;,").value_or('\t')),
      columns_(options.columns) {
  TableReader reader(path, delimiter_);
  const std::vector<TableRow> sampled = reader.first_rows();
  if (sampled.empty()) reader.lines().refuse_file("it has no lines");
  std::span<const TableRow> rows = sampled;
  // A title is passed over only if a header follows.
  const auto first = std::ranges::find_if(rows, [](const TableRow& row) { return row.filled() > 1; });
  if (first != rows.end() && options.header.value_or(is_header(*first, {first + 1, rows.end()}))) {
    header_ = *first;
    rows = {first + 1, rows.end()};
  }
  if (columns_.empty()) columns_ = header_.line > 0 ? by_names(rows, options.kind) : by_content(rows, options.kind);

  const bool triples = options.kind == Kind::triples;
  if (triples && place_of(label)) {
    reader.lines().refuse_file(
        "pairwise training needs a query, a positive and a negative, but this file has labels, in column ",
        *place_of(label) + 1, "; if it does not, set columns");
  }
  if (count(query) != 1 || count(title) != 1 || count(negative) != (triples ? 1 : 0) || count(label) > 1 ||
      count(query_id) > 1 || (options.kind == Kind::labeled && count(label) == 0)) {
    reader.lines().refuse_file("it needs a query, a title",
                               triples                         ? " and a negative"
                               : options.kind == Kind::labeled ? " and a label"
                                                               : "",
                               ", but its columns are taken for ", names(), "; set columns");
  }
}

SAMPAN_BODY std::optional<std::size_t> PairLayout::place_of(Column column) const {
  const auto found = std::ranges::find(columns_, column);
  return found != columns_.end() ? std::optional<std::size_t>(found - columns_.begin()) : std::nullopt;
}

SAMPAN_BODY std::string PairLayout::names() const {
  constexpr std::array all{"query", "title", "negative", "label", "query_id", "ignored"};
  std::string joined;
  for (const Column column : columns_)
    joined.append(joined.empty() ? "" : ", ").append(all.at(static_cast<std::size_t>(column)));
  return joined;
}

SAMPAN_BODY bool PairLayout::mostly(Rows rows, std::size_t place, bool (*test)(std::string_view)) {
  const auto passes = [&](const TableRow& row) { return place < row.cells.size() && test(row.cells[place]); };
  return 2 * std::ranges::count_if(rows, passes) > std::ssize(rows);
}

SAMPAN_BODY bool PairLayout::is_ids(std::string_view cell) {
  return (!cell.empty() && cell.find_first_not_of("0123456789.,- ") == std::string_view::npos) || is_label(cell);
}

SAMPAN_BODY bool PairLayout::is_header(const TableRow& row, Rows below) {
  bool above_numbers = false;
  bool all_usual = true;
  for (std::size_t place = 0; place < static_cast<std::size_t>(row.width()); ++place) {
    const std::string name = lowercased(row.cells[place]);
    const bool is_above_numbers = mostly(below, place, is_ids);
    above_numbers = above_numbers || is_above_numbers;
    if (column_named(name)) continue;
    all_usual = false;
    const bool is_wide_digit = name.starts_with("\xef\xbc");
    const bool starts_with_letter = (name[0] >= 'a' && name[0] <= 'z') || ((name[0] & 0x80) != 0 && !is_wide_digit);
    if (!starts_with_letter || is_missing_value(name) || is_label(name) || name == "inf") return false;
    if (!is_above_numbers && !is_word(name)) return false;
  }
  return all_usual || above_numbers;
}

SAMPAN_BODY std::vector<PairLayout::Column> PairLayout::by_names(Rows rows, Kind kind) const {
  std::vector<Column> found;
  for (Index place = 0; place < header_.width(); ++place)
    found.push_back(column_named(header_.cells[place]).value_or(title));
  const auto has = [&](Column column) { return std::ranges::count(found, column) > 0; };
  for (std::size_t place = found.size(); place-- > 0 && !has(label);) {
    const bool is_candidate = !column_named(header_.cells[place]) && found.size() > 2;
    if (is_candidate && mostly(rows, place, kind == Kind::triples ? is_grade : is_label)) found[place] = label;
  }
  if (found.size() == 4 && found[0] == ignored && !header_.cells[0].empty() && found[1] == label) found[0] = query_id;
  // Texts whose names say no more have their roles by their order.
  if (const auto next = std::ranges::find(found, title); next != found.end() && !has(query)) *next = query;
  if (kind == Kind::triples && !has(negative) && std::ranges::count(found, title) > 1) {
    *std::find(found.rbegin(), found.rend(), title) = negative;
  }
  return found;
}

SAMPAN_BODY bool PairLayout::holds_labels(Rows rows, std::size_t place) {
  const auto beside = [&](bool (*test)(std::string_view)) {
    return mostly(rows, (place + 1) % 3, test) || mostly(rows, (place + 2) % 3, test);
  };
  if (rows.size() < 2 || !mostly(rows, place, is_label)) return false;
  if (beside([](std::string_view cell) { return !cell.empty() && !is_ids(cell); })) return true;
  if (place == 2 && mostly(rows, 2, [](std::string_view cell) { return written_label(cell).value_or(2) < 2; }))
    return true;
  return rows.size() > 9 && mostly(rows, place, is_grade) && !beside(is_label);
}

SAMPAN_BODY std::vector<PairLayout::Column> PairLayout::by_content(Rows rows, Kind kind) {
  if (kind == Kind::triples) {
    std::vector found{query, title, negative};
    for (std::size_t place = 0; place < 3; ++place) {
      if (holds_labels(rows, place)) found[place] = label;
    }
    return found;
  }
  const Index width = usual(rows, &TableRow::width);
  const bool has_fourth = usual(rows, [](const TableRow& row) { return std::ssize(row.cells); }) > 3;
  if (width > 3 || (has_fourth && mostly(rows, 1, is_label) && !mostly(rows, 2, is_label))) {
    const bool label_is_last = !mostly(rows, 1, is_label) && mostly(rows, 0, is_word) && !mostly(rows, 2, is_label);
    return label_is_last ? std::vector{query_id, query, title, label} : std::vector{query_id, label, query, title};
  }
  if (width < 3 && kind == Kind::maybe_labeled) return {query, title};
  if (!mostly(rows, 2, is_label) && mostly(rows, 0, is_grade)) return {label, query, title};
  if (!mostly(rows, 2, is_label) && mostly(rows, 1, is_grade)) return {query, label, title};
  return {query, title, label};
}

}  // namespace sampan::detail
