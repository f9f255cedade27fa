// The bodies of text/vocabulary_file.hpp.
#pragma once

#include <sampan/text/vocabulary_file.hpp>

namespace sampan::text {

SAMPAN_BODY Vocabulary read_vocabulary(const std::filesystem::path& path, const TokenOptions& options,
                                       const std::string& encoding) {
  const char delimiter = detail::find_delimiter(path, "\t;, ", 0, encoding).value_or('\t');
  const bool has_ids =
      detail::usual(detail::TableReader(path, delimiter, encoding).first_rows(), &detail::TableRow::width) > 1;
  detail::TableReader reader(path, delimiter, encoding);
  std::vector<std::pair<std::string, Index>> words;
  std::unordered_map<Index, std::size_t> owners;
  const auto is_heading = [](const std::string& cell) {
    const std::string name = detail::lowercased(cell);
    return name.ends_with("id") || name == "index" || name == "idx" || name == "number";
  };
  bool is_first = true;
  for (detail::TableRow row; reader.next(row); is_first = false) {
    const auto refuse = [&](const auto&... pieces) { reader.lines().refuse_at(row.line, pieces...); };
    const std::string& word = row.cells[0];
    if (row.width() != (has_ids ? 2 : 1))
      refuse("needs a word", has_ids ? " and its id" : "", ", but it has ", row.width(), " cells");
    if (word.empty()) refuse("it has an id, but no word");
    const std::optional<Index> id = has_ids ? detail::written_integer(row.cells[1]) : std::ssize(words) + 1;
    if (!id && is_first && is_heading(row.cells[1])) continue;
    if (!id || *id < 0 || *id >= Vocabulary::largest) {
      refuse("needs an id in [0, 2^31) after the word, but it has ", detail::in_quotes(row.cells[1]));
    }
    if (*id > 0 && word != "<unk>") {
      const std::size_t owner = owners.try_emplace(*id, words.size()).first->second;
      if (owner < words.size() && words[owner].first != word) {
        refuse(detail::in_quotes(words[owner].first), " has the id ", *id,
               " too; if these are counts, list the words alone");
      }
    }
    words.emplace_back(word, *id);
  }
  if (words.empty()) reader.lines().refuse_file("it has no words");
  return Vocabulary(words, options);
}

}  // namespace sampan::text
