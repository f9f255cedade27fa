// The bodies of text/pair_rows.hpp.
#pragma once

#include <iterator>
#include <nlohmann/json.hpp>
#include <sampan/io/files/printable.hpp>
#include <sampan/text/pair_rows.hpp>
#include <utility>

namespace sampan::detail {

/// Takes the parser's events for one line, an object or a list, and keeps only its own plain values.
class JsonCells {
 public:
  using Json = nlohmann::json;
  static constexpr std::string_view absent = "is missing";

  JsonCells(PairRow& row, JsonKeys& keys) : row_(row), keys_(keys) {
    row.table.cells.assign(keys.names.size(), {});
    row.cell_faults.assign(keys.names.size(), absent);
  }

  bool null() { return put(""); }
  bool boolean(bool value) { return put(value ? "true" : "false"); }
  bool number_integer(Json::number_integer_t value) { return put(std::to_string(value)); }
  bool number_unsigned(Json::number_unsigned_t value) { return put(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& written) { return put(written); }
  bool string(const std::string& value) { return put(trimmed(value)); }
  bool binary(const Json::binary_t& /*value*/) { return put(""); }
  bool start_object(std::size_t /*size*/) { return open("is an object, not one text or number"); }
  bool start_array(std::size_t /*size*/) { return open("is a list, not one text or number; write a line for each"); }
  bool end_object() { return --depth_, true; }
  bool end_array() { return --depth_, true; }

  bool key(const std::string& name) {
    if (depth_ > 1) return true;
    if (!keys_.places.contains(name)) {
      if (keys_.names.size() == most_pair_columns) return stop("a file can have ", most_pair_columns, " keys at most");
      keys_.places.emplace(name, keys_.names.size());
      keys_.names.push_back(name);
    }
    place_ = keys_.places.at(name);
    const bool is_repeated = place_ < row_.cell_faults.size() && row_.cell_faults[place_] != absent;
    return !is_repeated || stop("the key ", in_quotes(name), " is given twice");
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/, const Json::exception& error) {
    const std::string_view reason = error.what();
    const std::size_t colon = reason.find(": ");
    return stop("it is not valid JSON, at byte ", byte, ": ",
                printable(colon == std::string_view::npos ? reason : reason.substr(colon + 2), 160));
  }

 private:
  template <class... Pieces>
  bool stop(const Pieces&... pieces) {
    row_.fault = text(pieces...);
    return false;
  }

  bool open(std::string_view fault) {
    if (depth_ == PairRows::deepest_json) return stop("it is nested more than ", depth_, " deep");
    const bool goes_on = depth_ == 0 || put("", fault);
    ++depth_;
    return goes_on;
  }

  bool put(std::string_view value, std::string_view fault = {}) {
    if (depth_ > 1) return true;
    if (place_ == most_pair_columns) return stop("a list can have ", most_pair_columns, " items at most");
    if (place_ >= row_.cell_faults.size()) {
      row_.table.cells.resize(place_ + 1);
      row_.cell_faults.resize(place_ + 1, absent);
    }
    row_.table.cells[place_] = value;
    row_.cell_faults[place_++] = fault;
    return true;
  }

  PairRow& row_;
  JsonKeys& keys_;
  std::size_t place_ = 0;
  int depth_ = 0;
};

/// Looks at several lines, so that a title or a damaged line does not get JSON cut at its commas.
inline bool holds_json_lines(const std::filesystem::path& path, const std::string& encoding) {
  io::LineReader lines(path, encoding);
  for (int seen = 0; seen < 5;) {
    const std::optional<std::string_view> next = lines.next();
    if (!next) break;
    const std::string_view line = trimmed(*next);
    if (line.empty()) continue;
    const std::string_view rest = trimmed(line.substr(1));
    const bool is_quoted = rest.starts_with('"') || rest.starts_with('\'');
    const bool opens_document = line[0] == '[' && (rest.starts_with('{') || rest.starts_with("[\""));
    if (seen++ == 0 && (line == "{" || line == "[" || opens_document)) {
      lines.refuse_file("it is one JSON document, but needs JSON Lines, an object on each line; convert it, as with ",
                        line == "{" ? "jq -c ." : "jq -c '.[]'");
    }
    // A text between tabs can start like JSON, but is then not the whole line.
    const bool is_whole = line.ends_with(line[0] == '{' ? '}' : ']') || line.find('\t') == std::string_view::npos;
    if ((line[0] == '{' || line[0] == '[') && is_quoted && is_whole) return true;
  }
  return false;
}

/// Makes one cell of the quoted one that runs from `first` to `last`.
inline void join_quoted(std::vector<std::string>& cells, std::size_t first, std::size_t last, char between) {
  std::string written = cells[first];
  for (std::size_t place = first + 1; place <= last; ++place) written.append(1, between).append(cells[place]);
  std::string cell;
  for (std::size_t at = 1; at + 1 < written.size(); ++at) {
    cell += written[at];
    if (written[at] == '"' && written[at + 1] == '"') ++at;
  }
  cells[first] = trimmed(cell);
  cells.erase(cells.begin() + static_cast<Index>(first) + 1, cells.begin() + static_cast<Index>(last) + 1);
}

inline bool has_odd_quotes(std::string_view cell) { return std::ranges::count(cell, '"') % 2 == 1; }
inline bool opens_quote(std::string_view cell) { return cell.starts_with('"') && has_odd_quotes(cell); }
inline bool closes_quote(std::string_view cell) { return cell.ends_with('"') && has_odd_quotes(cell); }

SAMPAN_BODY PairRows::PairRows(const std::filesystem::path& path, std::optional<char> delimiter,
                               const std::string& encoding) {
  if (!delimiter && holds_json_lines(path, encoding)) {
    json_.emplace(path, encoding);
    return;
  }
  delimiter_ = delimiter ? *delimiter : find_delimiter(path, "\t;|,", 0, encoding).value_or('\t');
  table_.emplace(path, delimiter_, encoding);
  std::u8string name = path.filename().u8string();
  if (const std::size_t at = name.find(u8".input."); at != std::u8string::npos && name.starts_with(u8"STS")) {
    const std::filesystem::path scores = path.parent_path() / name.replace(at, 7, u8".gs.");
    if (std::error_code absent; exists(scores, absent)) scores_.emplace(scores, encoding);
  }
}

SAMPAN_BODY bool PairRows::next(PairRow& row, std::size_t width) {
  row.fault.clear();
  if (json_) return next_json(row);
  if (!next_cells(row.table)) {
    while (const std::optional<std::string_view> more = scores_ ? scores_->next() : std::nullopt) {
      if (!trimmed(*more).empty()) scores_->refuse_at(scores_->number(), "the input file has no pair for this score");
    }
    return false;
  }
  std::vector<std::string>& cells = row.table.cells;
  if (scores_) {
    add_score(row.table);
  } else if (delimiter_ == '\t' && cells.size() <= width && width > 1) {
    join_lines(row, width);
  } else if (delimiter_ == '\t' && width > 0 && cells.size() > width) {
    const auto first = static_cast<std::size_t>(std::ranges::find_if(cells, opens_quote) - cells.begin());
    const std::size_t last = first + cells.size() - width;
    if (first < width && closes_quote(cells[last])) join_quoted(cells, first, last, '\t');
  }
  return true;
}

SAMPAN_BODY bool PairRows::next_json(PairRow& row) {
  while (const std::optional<std::string_view> next = json_->next()) {
    const std::string_view line = trimmed(*next);
    if (line.empty()) continue;
    row.table.line = json_->number();
    JsonCells cells(row, keys_);
    if (line[0] == '{' || (line[0] == '[' && keys_.names.empty())) {
      static_cast<void>(nlohmann::json::sax_parse(line, &cells));
    } else {
      row.fault = text("needs a JSON object, but it is ", in_quotes(line));
    }
    return true;
  }
  return false;
}

SAMPAN_BODY bool PairRows::next_cells(TableRow& row) {
  if (!held_) return table_->next(row);
  row = *std::exchange(held_, std::nullopt);
  return true;
}

SAMPAN_BODY void PairRows::join_lines(PairRow& row, std::size_t width) {
  constexpr Index most_lines = 100;
  std::vector<std::string>& cells = row.table.cells;
  bool is_open = opens_quote(cells.back());
  for (TableRow more; is_open && next_cells(more);) {
    const bool closes = closes_quote(more.cells[0]);
    if (more.line - row.table.line > most_lines ||
        (closes ? cells.size() + more.cells.size() - 1 > width : more.cells.size() > 1)) {
      held_ = std::move(more);
      return;
    }
    const std::size_t open = cells.size() - 1;
    if (!closes) {
      cells[open] += '\n' + more.cells[0];
      row.fault = "a quote is opened here, and never closed";
      continue;
    }
    row.fault.clear();
    std::ranges::move(more.cells, std::back_inserter(cells));
    join_quoted(cells, open, open + 1, '\n');
    is_open = cells.size() > open + 1 && opens_quote(cells.back());
  }
}

SAMPAN_BODY void PairRows::add_score(TableRow& row) {
  std::string score;
  while (scores_->number() < row.line) {
    const std::optional<std::string_view> line = scores_->next();
    if (!line) scores_->refuse_file("it ends before line ", row.line, ", where the input file still has a pair");
    score = trimmed(*line);
  }
  row.cells.insert(row.cells.begin(), std::move(score));
}

}  // namespace sampan::detail
