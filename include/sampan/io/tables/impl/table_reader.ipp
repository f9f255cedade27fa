// The bodies of io/tables/table_reader.hpp.
#pragma once

#include <sampan/io/tables/table_reader.hpp>

namespace sampan::detail {

SAMPAN_BODY Index TableRow::filled() const {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
}

SAMPAN_BODY Index TableRow::width() const {
  const auto last = std::find_if(cells.rbegin(), cells.rend(), [](const std::string& cell) { return !cell.empty(); });
  return cells.rend() - last;
}

SAMPAN_BODY std::size_t TableRow::bytes() const {
  std::size_t sum = 0;
  for (const std::string& cell : cells) sum += cell.size() + 1;
  return sum;
}

/// Takes a cell off the front of a line. Quotes count only where they enclose the whole cell, so free text keeps its
/// own. Without a result, a quote is still open. Between tabs or spaces that cannot be.
inline std::optional<std::string> take_cell(std::string_view& rest, char delimiter) {
  const bool stays_in_line = delimiter == '\t' || delimiter == ' ';
  const std::size_t plain_end = std::min(rest.find(delimiter), rest.size());
  const std::string_view plain = trimmed(rest.substr(0, plain_end));
  if (plain.starts_with('"')) {
    const std::string_view room = delimiter == '\t' ? rest.substr(0, plain_end) : rest;
    std::string cell;
    std::size_t at = room.find('"') + 1;
    for (; at < room.size() && (room[at] != '"' || room.substr(at + 1).starts_with('"')); ++at) {
      cell += room[at];
      if (room[at] == '"') ++at;
    }
    if (at >= room.size() && !stays_in_line) return std::nullopt;
    const std::size_t end = std::min(room.find(delimiter, at), room.size());
    if (at < room.size() && trimmed(room.substr(at + 1, end - at - 1)).empty()) {
      rest.remove_prefix(end);
      return std::string(trimmed(cell));
    }
  }
  rest.remove_prefix(plain_end);
  return std::string(plain);
}

/// False if a quote is still open. A space as the delimiter stands for any run of them. It stops past `most_cells`.
inline bool split_cells(std::string_view line, char delimiter, std::vector<std::string>& cells) {
  cells.clear();
  while (true) {
    if (delimiter == ' ') line = trimmed(line);
    std::optional<std::string> cell = take_cell(line, delimiter);
    if (!cell) return false;
    cells.push_back(std::move(*cell));
    if (line.empty() || std::ssize(cells) > most_cells) return true;
    line.remove_prefix(1);
  }
}

/// Excel's "sep=;" above a table.
inline std::optional<char> declared_delimiter(std::string_view line) {
  if (line.starts_with('"') && line.ends_with('"') && line.size() > 1) line = line.substr(1, line.size() - 2);
  return line.size() == 5 && lowercased(line).starts_with("sep=") ? std::optional(line[4]) : std::nullopt;
}

SAMPAN_BODY std::optional<char> find_delimiter(const std::filesystem::path& path, std::string_view candidates,
                                               Index skipped_lines, const std::string& encoding) {
  io::LineReader reader(path, encoding);
  std::vector<std::map<std::size_t, std::size_t>> widths(candidates.size());
  std::vector<std::string> cells;
  std::size_t lines = 0;
  std::size_t bytes = 0;
  while (const std::optional<std::string_view> line = is_enough_to_judge(lines, bytes) ? std::nullopt : reader.next()) {
    if (const std::optional<char> declared = declared_delimiter(*line); declared && lines == 0) return declared;
    if (reader.number() <= skipped_lines || trimmed(*line).empty() || line->starts_with("# ")) continue;
    ++lines;
    bytes += line->size();
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      split_cells(trimmed(*line), candidates[i], cells);
      if (cells.size() > 1) ++widths[i][cells.size()];
    }
  }
  std::optional<char> best;
  std::size_t most_alike = 0;
  for (std::size_t i = 0; i < candidates.size() && best != '\t'; ++i) {
    std::size_t divided = 0;
    std::size_t alike = 0;
    for (const auto& [width, count] : widths[i]) {
      divided += count;
      alike = std::max(alike, count);
    }
    if (2 * divided <= lines || alike <= most_alike) continue;
    best = candidates[i];
    most_alike = alike;
  }
  return best;
}

SAMPAN_BODY bool TableReader::next(TableRow& row) {
  while (const std::optional<std::string_view> line = next_line()) {
    split(*line, row);
    if (row.filled() > 0) return true;
  }
  return false;
}

SAMPAN_BODY std::optional<std::string_view> TableReader::next_line() {
  if (lines_.number() > 0) return lines_.next();
  const std::optional<std::string_view> line = lines_.next();
  return line && declared_delimiter(*line) ? lines_.next() : line;
}

SAMPAN_BODY void TableReader::split(std::string_view line, TableRow& row) {
  row.line = lines_.number();
  row.starts_with_hash = trimmed(line).starts_with('#');
  if (!split_cells(line, delimiter_, row.cells)) finish_quoted(std::string(line), row);
  if (std::ssize(row.cells) > most_cells) lines_.refuse_at(row.line, "a row can have ", most_cells, " cells");
}

SAMPAN_BODY std::vector<TableRow> TableReader::first_rows() {
  std::vector<TableRow> rows;
  std::size_t bytes = 0;
  for (TableRow row; !is_enough_to_judge(rows.size(), bytes) && next(row);) {
    bytes += row.bytes();
    rows.push_back(std::exchange(row, {}));
  }
  return rows;
}

SAMPAN_BODY void TableReader::finish_quoted(std::string joined, TableRow& row) {
  while (true) {
    const std::optional<std::string_view> more = lines_.next();
    if (!more || lines_.number() - row.line >= most_lines_in_a_row || joined.size() > io::LineReader::longest_line) {
      lines_.refuse_at(row.line, "a quote is opened here, and never closed");
    }
    joined.append("\n").append(*more);
    if (more->find('"') != std::string_view::npos && split_cells(joined, delimiter_, row.cells)) return;
  }
}

}  // namespace sampan::detail
