// The bodies of text/pair_layout.hpp.
#pragma once

#include <array>
#include <sampan/io/files/printable.hpp>
#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/text/pair_layout.hpp>
#include <utility>

namespace sampan::detail {

inline bool is_whole_label(std::string_view cell) { return written_label(cell).has_value(); }
inline bool is_score(std::string_view cell) { return written_score(cell).has_value(); }
inline bool is_grade(std::string_view cell) { return written_label(cell).value_or(10) < 10; }

inline bool names_a_text(std::string_view cell) {
  const std::optional<sampan::text::PairColumn> role = ColumnName(cell).role;
  return role == sampan::text::PairColumn::query || role == sampan::text::PairColumn::title;
}

/// Those that are not malformed, unless all are.
inline std::vector<TableRow> first_pair_rows(PairRows& source) {
  constexpr std::size_t most_bytes = std::size_t{16} << 20;
  std::vector<TableRow> rows;
  std::size_t bytes = 0;
  PairRow first_faulty;
  PairRow row;
  for (std::size_t seen = 0; seen < sampled_rows && source.next(row, rows.empty() ? 0 : rows[0].cells.size()); ++seen) {
    if (row.table.cells.size() > most_pair_columns)
      source.lines().refuse_at(row.table.line, "a pair file can have ", most_pair_columns, " columns at most");
    if (row.fault.empty()) {
      rows.push_back(row.table);
      bytes += row.table.bytes();
      if (bytes > most_bytes && rows.size() > 2) break;
    } else if (first_faulty.fault.empty()) {
      first_faulty = row;
    }
  }
  if (rows.empty() && first_faulty.fault.empty()) source.lines().refuse_file("it has no lines");
  if (rows.empty()) source.lines().refuse_at(first_faulty.table.line, first_faulty.fault);
  return rows;
}

inline std::string shown_row(const TableRow& row) {
  std::string shown = "\n  ";
  for (std::size_t place = 0; place < std::min<std::size_t>(row.cells.size(), 16); ++place)
    shown += (place > 0 ? " | " : "") + printable(row.cells[place], 40);
  return shown;
}

/// Usual names; any names, if one of them stands above numbers; or the 0, 1, 2 of pandas above words.
inline bool is_pair_header(const TableRow& row, std::span<const TableRow> below) {
  Index usual_names = 0;
  Index numbers = 0;
  bool all_names = true;
  bool above_numbers = false;
  bool counts = true;
  bool counts_above_words = false;
  for (std::size_t place = 0; place < static_cast<std::size_t>(row.width()); ++place) {
    const std::string name = lowercased(row.cells[place]);
    if (name.empty()) continue;
    const bool is_above_numbers = mostly(below, place, is_token_ids);
    above_numbers = above_numbers || is_above_numbers;
    counts = counts && name == std::to_string(numbers++);
    counts_above_words = counts_above_words || (!is_above_numbers && !below.empty());
    if (ColumnName(row.cells[place]).role && !is_missing_value(name)) {
      ++usual_names;
      continue;
    }
    const bool is_wide_digit = name.starts_with("\xef\xbc");
    const bool starts_with_letter = (name[0] >= 'a' && name[0] <= 'z') || ((name[0] & 0x80) != 0 && !is_wide_digit);
    if (!starts_with_letter || is_missing_value(name) || is_whole_label(name) || name == "inf") all_names = false;
    if (!is_above_numbers && std::ranges::count(name, ' ') > (usual_names > 1 ? 2 : 0)) all_names = false;
  }
  if (counts) return counts_above_words && numbers > 1;
  return all_names && (usual_names > 1 || above_numbers);
}

/// Of a row that is not known for a header: whether its cells are like names, or far shorter than the texts below.
inline bool may_be_header(const TableRow& row, std::span<const TableRow> below) {
  Index columns_of_texts = 0;
  bool has_name = false;
  bool all_words = true;
  for (std::size_t place = 0; place < static_cast<std::size_t>(row.width()); ++place) {
    const std::string& cell = row.cells[place];
    if (is_token_ids(cell) || cell.size() > 20 || std::ranges::count(cell, ' ') > 1) return false;
    const ColumnName name(cell);
    has_name = has_name || (name.role && !name.stem.empty()) ||
               (place == 1 && name.suffix == "2" && ColumnName(row.cells[0]).suffix == "1");
    all_words = all_words && is_plain_word(cell);
    const bool is_sentence = mostly(below, place, [](std::string_view text) {
      return std::ranges::count(text, ' ') > 1 || (text.size() > 20 && !is_plain_word(text));
    });
    const bool is_phrase = mostly(below, place, [](std::string_view text) { return !is_plain_word(text); });
    columns_of_texts += is_sentence || (is_phrase && is_plain_word(cell) && below.size() > 2) ? 1 : 0;
  }
  return columns_of_texts > 1 || (has_name && all_words);
}

SAMPAN_BODY PairLayout::PairLayout(const std::filesystem::path& path, const sampan::text::PairFileOptions& options)
    : kind_(options.kind), columns_(options.columns) {
  PairRows source(path, options.delimiter, options.encoding);
  const std::vector<TableRow> sampled = first_pair_rows(source);
  const char delimiter = source.delimiter();
  separators_ = source.is_json() ? "commas" : delimiter == '\t' ? "tabs" : in_quotes({&delimiter, 1});
  has_keys_ = !source.keys().empty();
  header_.cells = source.keys();
  const Rows rows = source.is_json() ? sampled : find_header(sampled, options.header, source.lines());
  if (rows.empty()) source.lines().refuse_file("it has no sample below its header");
  const bool has_names = !header_.cells.empty();
  std::string first_rows = has_names ? shown_row(header_) : "";
  for (const TableRow& row : rows.first(std::min<std::size_t>(rows.size(), 3))) first_rows += shown_row(row);

  // The STS Benchmark: genre, file, year, id, score and two sentences, after which some rows name their sources.
  const bool is_benchmark = !has_names && mostly(rows, 4, is_score) &&
                            mostly(rows, 0, [](std::string_view genre) { return genre.starts_with("main-"); });
  has_notes_ = is_benchmark || source.has_score_file();
  std::string doubt;
  if (columns_.empty() && has_notes_) {
    columns_.assign(is_benchmark ? 4 : 0, ignored);
    columns_.insert(columns_.end(), {score, query, title});
  } else if (columns_.empty()) {
    doubt = has_names ? assign_by_names(rows) : assign_by_content(rows);
  } else if (has_keys_ && width() != header_.cells.size()) {
    doubt = text("it has ", header_.cells.size(), " keys, but columns has ", width(), " roles");
    static_cast<void>(assign_by_names(rows));
  }
  choose_label(rows);
  if (!has_names && !source.is_json() && !options.header && may_be_header(rows[0], rows.subspan(1))) {
    source.lines().refuse_at(rows[0].line, "this may be a header with unknown names; set \"header\" to true or false.",
                             " The first rows are:", first_rows);
  }
  if (const std::string wrong = misfit(); !wrong.empty()) doubt = wrong;
  if (!doubt.empty()) {
    const bool is_test = kind_ == Kind::maybe_labeled || kind_ == Kind::maybe_scored;
    source.lines().refuse_file(doubt, ". The first rows are:", first_rows,
                               "\nTo state each column's role (query, title, negative, label, score, query_id or "
                               "ignored), correct this line and add it to the config:\n  \"columns\": {\"",
                               is_test ? "test" : "train", "\": [", names("\""), "]}");
  }
  if (const std::optional<std::size_t> place = place_of(label); place && !wants_scores(kind_) &&
                                                                options.label_names.empty() &&
                                                                column_content(rows, *place) == ColumnContent::reals) {
    source.lines().refuse_file("column ", *place + 1, " holds real-valued scores, not classes; train on them with the ",
                               "loss MSELoss (PairKind::scored). The first rows are:", first_rows);
  }
}

SAMPAN_BODY PairLayout::Rows PairLayout::find_header(Rows rows, std::optional<bool> stated,
                                                     const io::LineReader& lines) {
  if (stated == false) return rows;
  // A title is passed over only if a header follows, and has fewer cells than that.
  const Index usual_cells = usual(rows, &TableRow::filled);
  const auto is_full = [&](const TableRow& row) { return row.filled() >= std::max<Index>(usual_cells, 2); };
  // A row that names two texts comes before any other, since a title can look like a header, or like a pair.
  constexpr Index longest_title = 10;
  for (auto row = rows.begin(); row != rows.end() && row - rows.begin() <= longest_title; ++row) {
    const Rows below{row + 1, rows.end()};
    if (std::ranges::count_if(row->cells, names_a_text) < 2 || !is_pair_header(*row, below)) continue;
    if (const auto full = std::find_if(rows.begin(), row, is_full); full != row) {
      lines.refuse_at(full->line, "it stands above the header in line ", row->line,
                      "; delete it if it is a title, or set \"header\" to false if both lines are pairs");
    }
    header_ = *row;
    return below;
  }
  Index widest_above = 1;
  for (auto row = rows.begin(); row != rows.end(); ++row) {
    const Rows below{row + 1, rows.end()};
    if (row->filled() > widest_above && ((stated && is_full(*row)) || is_pair_header(*row, below))) {
      header_ = *row;
      return below;
    }
    if (is_full(*row)) break;
    widest_above = std::max(widest_above, row->filled());
  }
  if (rows[0].filled() == 1) title_line_ = rows[0].line;
  return rows;
}

SAMPAN_BODY std::string PairLayout::assign_by_names(Rows rows) {
  using enum ColumnContent;
  std::vector<ColumnName> named(header_.cells.begin(), header_.cells.begin() + header_.width());
  columns_.clear();
  for (const ColumnName& name : named) columns_.push_back(name.role.value_or(ignored));
  if (width() == 4 && named[0].role == ignored && !header_.cells[0].empty() && columns_[1] == label)
    columns_[0] = query_id;

  // A column of an unknown name counts only where the known ones leave a role open.
  const Index named_texts = count(query) + count(title) + count(negative);
  const bool lacks_label = count(label) + count(score) + count(negative) == 0;
  const bool lacks_text = named_texts < (kind_ == Kind::triples ? 3 : 2);
  std::string doubt;
  std::vector<std::size_t> titles;
  for (std::size_t place = 0; place < width(); ++place) {
    const ColumnContent content = named[place].role ? empty : column_content(rows, place);
    if (content == texts && lacks_text) columns_[place] = title;
    if (lacks_label && (content == wholes || content == reals || content == categories)) columns_[place] = label;
    // A word such as "web" is no label just because it repeats, nor is a third text a negative.
    const bool is_guess = (columns_[place] == label && content == categories && width() > 3) ||
                          (columns_[place] == title && content == texts && kind_ == Kind::triples) ||
                          (columns_[place] == ignored && content == texts && lacks_label && !takes_label());
    if (is_guess) doubt = text("the role of the column ", in_quotes(header_.cells[place]), " is not known");
    if (columns_[place] == title) titles.push_back(place);
    is_inference_ = is_inference_ || named[place].stem == "hypothesis";
    if (named[place].stem == "label" && named[place].suffix == "1" && !lacks_label) first_annotator_ = place;
  }
  const auto is_like_first = [&](std::size_t place) { return named[place].stem == named[titles[0]].stem; };
  if (std::ranges::all_of(titles, is_like_first)) {
    std::ranges::stable_sort(titles, {}, [&](std::size_t place) { return named[place].suffix; });
  } else if (std::ssize(titles) + count(query) > 2 && doubt.empty()) {
    doubt = "its header does not say which text is which";
  }
  order_texts(std::move(titles));
  return doubt;
}

SAMPAN_BODY std::string PairLayout::assign_by_content(Rows rows) {
  using enum ColumnContent;
  const auto cells = static_cast<std::size_t>(usual(rows, [](const TableRow& row) { return std::ssize(row.cells); }));
  std::vector<ColumnContent> contents;
  for (std::size_t place = 0; place < cells; ++place) contents.push_back(column_content(rows, place));
  // Spreadsheets leave empty columns at the end.
  while (contents.size() > 2 && contents.back() == empty && std::ranges::count(contents, texts) > 1)
    contents.pop_back();
  columns_.assign(contents.size(), ignored);
  if (std::ranges::count(contents, reals) == 0 && assign_to_token_ids(rows)) return "";

  const auto is_target = [&](std::size_t place) {
    return contents[place] == wholes || contents[place] == reals || contents[place] == categories;
  };
  // As in AnyQ's layout, a last column can hold any classes.
  if (width() == 3 && takes_label() && !wants_scores(kind_) && mostly(rows, 2, is_whole_label) &&
      contents[0] != wholes && contents[1] != wholes)
    contents[2] = wholes;
  if (width() == 4 && takes_label()) {
    const auto number = [](const TableRow& row) {
      return row.cells.empty() ? 0 : written_label(row.cells[0]).value_or(0);
    };
    const bool is_label_second = mostly(rows, 1, is_score) && contents[1] != identifiers && !mostly(rows, 3, is_score);
    const bool is_label_last = is_target(3) && contents[0] != reals && mostly(rows, 0, is_plain_word) &&
                               (!mostly(rows, 0, is_grade) || std::ranges::is_sorted(rows, {}, number));
    if (is_label_second || is_label_last) columns_[0] = query_id;
  }
  // Short texts can repeat like a category. Beside a label they are texts, if the pair needs them.
  const std::size_t first = columns_[0] == query_id ? 1 : 0;
  const auto held = [&](ColumnContent content) {
    return std::ranges::count(std::span(contents).subspan(first), content);
  };
  if (held(wholes) + held(reals) == 1 && held(texts) + held(categories) == 2)
    std::ranges::replace(contents, categories, texts);
  std::vector<std::size_t> titles;
  for (std::size_t place = first; place < width(); ++place) {
    if (is_target(place)) columns_[place] = contents[place] == reals ? score : label;
    if (contents[place] == texts) titles.push_back(place);
  }
  order_texts(std::move(titles));
  const bool is_open = count(label) + count(score) > 1 || (count(ignored) > 0 && count(label) + count(score) == 0);
  return is_open ? "it has no header, and its cells do not show the role of each column" : "";
}

SAMPAN_BODY bool PairLayout::assign_to_token_ids(Rows rows) {
  // A query id can be any word.
  for (std::size_t place = width() == 4 ? 1 : 0; place < width(); ++place) {
    if (mostly(rows, place, [](std::string_view cell) { return !is_token_ids(cell); })) return false;
  }
  const auto is_single = [&](std::size_t place) { return mostly(rows, place, is_whole_label); };
  const auto is_bit = [](std::string_view cell) { return written_label(cell).value_or(2) < 2; };
  if (width() == 2) {
    columns_ = {query, title};
  } else if (width() == 4 && takes_label() && is_single(1)) {
    columns_ = {query_id, label, query, title};
  } else if (width() == 3 && (takes_label() ? is_single(2) : rows.size() > 1 && mostly(rows, 2, is_bit))) {
    columns_ = {query, title, label};
  } else if (width() == 3 && !takes_label()) {
    // Texts are hardly ever the lowest ids alone, or a count, beside longer ones.
    for (std::size_t place = 0; place < 3 && rows.size() > 9; ++place) {
      const bool is_odd = mostly(rows, place, is_grade) || counts_upwards(rows, place);
      if (is_odd && !is_single((place + 1) % 3) && !is_single((place + 2) % 3)) return false;
    }
    columns_ = {query, title, negative};
  }
  return count(query) > 0;
}

SAMPAN_BODY void PairLayout::order_texts(std::vector<std::size_t> places) {
  for (const std::size_t place : places) columns_[place] = title;
  if (count(query) == 0 && !places.empty()) columns_[places.front()] = query;
  if (!takes_label() && count(negative) == 0 && count(title) == 2) columns_[places.back()] = negative;
}

SAMPAN_BODY void PairLayout::choose_label(Rows rows) {
  if (count(label) > 0 && count(score) > 0)
    std::ranges::replace(columns_, wants_scores(kind_) ? label : score, ignored);
  has_scores_ = count(score) > 0;
  std::ranges::replace(columns_, score, label);
  const std::optional<std::size_t> place = place_of(label);
  if (!place) return;
  Index lead_of_words = 0;
  for (const TableRow& row : rows) {
    if (*place >= row.cells.size() || is_missing_value(row.cells[*place])) continue;
    lead_of_words += is_token_ids(row.cells[*place]) || is_score(row.cells[*place]) ? -1 : 1;
  }
  has_word_labels_ = lead_of_words > 0;
  // Published test sets hide their labels behind one of these.
  const auto is_hidden = [&](const TableRow& row) {
    return *place < row.cells.size() && (written_score(row.cells[*place]) == -1 || row.cells[*place] == "hidden");
  };
  if (takes_label() && !needs_label() && std::ranges::all_of(rows, is_hidden)) columns_[*place] = ignored;
}

SAMPAN_BODY std::string PairLayout::misfit() const {
  if (const std::optional<std::size_t> place = place_of(label); place && !takes_label()) {
    return text("this loss needs a query, a positive", kind_ == Kind::triples ? " and a negative" : " and no label",
                ", but this file has labels, in column ", *place + 1,
                "; train on classes with the task_mode pointwise, and on scores with the loss MSELoss");
  }
  const bool has_pair = count(query) == 1 && count(title) == 1;
  if (has_pair && kind_ == Kind::triples && count(negative) == 0)
    return "it has no column of negatives; to train on positives alone, set loss.in_batch_negatives";
  if (has_pair && count(negative) <= (takes_label() ? 0 : 1) && count(query_id) <= 1 && count(label) <= 1 &&
      count(label) >= (needs_label() ? 1 : 0)) {
    return "";
  }
  return text("it needs one query, one title",
              !takes_label()  ? " and at most one negative"
              : needs_label() ? " and one label or score"
                              : " and at most one label or score",
              ", but its columns seem to be ", names());
}

SAMPAN_BODY void PairLayout::fit(PairRow& row) const {
  if (!row.fault.empty()) fail<ValueError>(row.fault);
  std::vector<std::string>& cells = row.table.cells;
  const char* const hint = row.table.line == title_line_ ? "; if it is a title, delete it" : "";
  if (first_annotator_ > 0 && !has_keys_ && separators_ == "tabs" && cells.size() > first_annotator_) {
    // GLUE has the gold label after the annotators', and the original files have it first.
    if (columns_.back() == label && cells.size() > width()) cells[width() - 1] = std::string(cells.back());
    if (cells.size() > width() || place_of(label) < first_annotator_) cells.resize(width());
  }
  if (has_keys_ || (has_notes_ && cells.size() > width())) cells.resize(width());
  if (cells.size() < width() || row.table.width() > std::ssize(columns_)) {
    fail<ValueError>("needs ", width(), " columns (", names(), ") between ", separators_, ", but it has ",
                     cells.size() < width() ? std::ssize(cells) : row.table.width(), hint);
  }
  if (has_keys_) row.cell_faults.resize(width(), "is missing");
  for (std::size_t place = 0; place < std::min(width(), row.cell_faults.size()); ++place) {
    if (columns_[place] == ignored || row.cell_faults[place].empty()) continue;
    fail<ValueError>(has_keys_ ? in_quotes(header_.cells[place]) : text("item ", place + 1), " ",
                     row.cell_faults[place]);
  }
  const std::string& left = cells[*place_of(query)];
  const std::string& right = cells[*place_of(title)];
  if (!left.empty() && !right.empty()) return;
  if (row.table.filled() < 2 && (width() > 2 || !takes_label()))
    fail<ValueError>(left.empty() && right.empty() ? "its texts are empty" : "it has only one text", hint);
  if (place_of(label) && is_listed(lowercased(left + right), " total sum average mean "))
    fail<ValueError>("it is a summary, not a pair; delete it");
}

SAMPAN_BODY bool PairLayout::marks_no_label(std::string_view cell) const {
  // SemEval's scores come first, and in 2016 they are whole numbers.
  const bool is_score_column = has_scores_ || (wants_scores(kind_) && columns_[0] == label);
  // Elsewhere -1 can mean "not alike", so only Hugging Face's inference sets are taken at their word.
  return cell == "-" || (cell.empty() && is_score_column) || (is_inference_ && written_label(cell) == -1);
}

SAMPAN_BODY std::optional<std::size_t> PairLayout::place_of(Column column) const {
  const auto found = std::ranges::find(columns_, column);
  return found != columns_.end() ? std::optional<std::size_t>(found - columns_.begin()) : std::nullopt;
}

SAMPAN_BODY std::string PairLayout::names(std::string_view quote) const {
  constexpr std::array all{"query", "title", "negative", "label", "query_id", "ignored", "score"};
  std::string joined;
  for (const Column column : columns_) {
    const Column shown = column == label && has_scores_ ? score : column;
    joined += text(joined.empty() ? "" : ", ", quote, all.at(static_cast<std::size_t>(shown)), quote);
  }
  return joined;
}

}  // namespace sampan::detail
