// The bodies of text/pair_file.hpp.
#pragma once

#include <sampan/io/tables/spelling.hpp>
#include <sampan/text/pair_file.hpp>

namespace sampan::detail {

inline constexpr std::size_t most_label_names = 10'000;
inline constexpr std::size_t longest_label_name = 200;

inline std::string listed_names(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
  return printable(list);
}

inline bool denies(std::string_view name) {
  const std::string lower = lowercased(name);
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"no", "neg", "un", "ir", "inc", "dis", "diff", "mis", "contra"},
      [&](std::string_view start) { return lower.starts_with(start); });
}

}  // namespace sampan::detail

namespace sampan::text {

SAMPAN_BODY PairReader::PairReader(const std::filesystem::path& path, const PairFileOptions& options)
    : options_(options), layout_(path, options), rows_(path, options.delimiter, options.encoding) {
  for (const std::string& name : options.label_names) {
    if (!classes_.emplace(detail::folded(name), std::ssize(classes_)).second)
      detail::fail<ValueError>("PairReader: the label ", detail::in_quotes(name), " is named twice");
  }
}

SAMPAN_BODY void PairReader::refuse_as_empty() const {
  rows_.lines().refuse_file("it has no sample",
                            skipped_ > 0     ? " that is well formed; "
                            : unlabeled_ > 0 ? " with a label"
                                             : "",
                            first_fault_);
}

SAMPAN_BODY std::optional<PairLine> PairReader::parse() {
  using enum PairColumn;
  layout_.fit(row_);
  std::vector<std::string>& cells = row_.table.cells;
  PairLine line{.number = row_.table.line};
  if (const std::optional<std::size_t> place = layout_.place_of(label)) {
    if (layout_.marks_no_label(cells[*place]) && !classes_.contains(detail::folded(cells[*place]))) {
      ++unlabeled_;
      return std::nullopt;
    }
    parse_label(cells[*place], line);
  }
  line.group = cells[*layout_.place_of(has_query_ids() ? query_id : query)];
  for (const PairColumn column : {query, title, negative}) {
    if (const std::optional<std::size_t> place = layout_.place_of(column))
      line.texts.push_back(std::move(cells[*place]));
  }
  return line;
}

SAMPAN_BODY void PairReader::parse_label(const std::string& cell, PairLine& line) {
  const char* const for_words = "; labels that are words need their names, in \"labels\" (label_names)";
  if (collects_names_ || !classes_.empty()) {
    line.label = class_named(cell);
  } else if (detail::wants_scores(options_.kind)) {
    const std::optional<double> score = detail::written_score(cell);
    if (!score) {
      detail::fail<ValueError>("the score must be a number, but it is ", detail::in_quotes(cell),
                               layout_.has_word_labels() ? for_words : "");
    }
    line.score = *score;
    return;
  } else {
    line.label = detail::written_label(cell).value_or(-1);
    if (line.label < 0 || line.label >= options_.classes) {
      const bool is_fraction = !detail::written_label(cell) && detail::written_score(cell);
      detail::fail<ValueError>("the label must be a whole number in [0, ", options_.classes, "), but it is ",
                               detail::in_quotes(cell),
                               line.label > 0              ? "; for more classes, set n_class (classes)"
                               : is_fraction               ? "; for scores, use the loss MSELoss (PairKind::scored)"
                               : layout_.has_word_labels() ? for_words
                                                           : "");
    }
  }
  line.score = static_cast<double>(line.label);
}

SAMPAN_BODY Index PairReader::class_named(const std::string& cell) {
  std::u32string name = detail::folded(cell);
  if (const auto known = classes_.find(name); known != classes_.end()) return known->second;
  if (!collects_names_) {
    detail::fail<ValueError>("the label ", detail::in_quotes(cell), " is none of the classes, which are ",
                             detail::listed_names(options_.label_names));
  }
  if (detail::is_missing_value(cell) || detail::written_score(cell) || cell.size() > detail::longest_label_name) {
    detail::fail<ValueError>(
        "the label ", detail::in_quotes(cell),
        " is no name of a class like the others; if it is one, list them all in \"labels\" (label_names)");
  }
  if (classes_.contains(name.ends_with(U'.') ? name.substr(0, name.size() - 1) : name + U'.')) {
    detail::fail<ValueError>("the label ", detail::in_quotes(cell), " differs from an earlier one only by a full stop");
  }
  if (classes_.size() == detail::most_label_names) {
    rows_.lines().refuse_at(row_.table.line, "there are more than ", detail::most_label_names,
                            " different labels; if their column holds texts, set columns");
  }
  options_.label_names.push_back(cell);
  return classes_.emplace(std::move(name), std::ssize(classes_)).first->second;
}

SAMPAN_BODY PairLabels find_labels(const std::filesystem::path& path, const PairFileOptions& options) {
  PairReader reader(path, options);
  PairLabels found{options.label_names};
  if (!reader.has_labels()) return found;
  if (detail::wants_scores(options.kind)) {
    const auto widen = [&](const PairLine& line) {
      const ScoreRange range = found.scores.value_or(ScoreRange{line.score, line.score});
      found.scores = {std::min(range.lowest, line.score), std::max(range.highest, line.score)};
    };
    while (reader.read(widen)) {
    }
    if (!found.scores) reader.refuse_as_empty();
    if (found.scores->lowest == found.scores->highest)
      reader.rows_.lines().refuse_file("every score is ", found.scores->lowest, ", so there is nothing to learn");
  } else if (found.names.empty() && reader.layout_.has_word_labels()) {
    reader.collects_names_ = true;
    while (reader.read([](const PairLine&) {})) {
    }
    found.names = reader.options_.label_names;
    if (found.names.empty()) reader.refuse_as_empty();
    std::ranges::sort(found.names, {}, detail::lowercased);
    // The score of a pair is the probability of class 1, so that must be the one that means "alike".
    if (found.names.size() == 2 && detail::denies(found.names[1]) && !detail::denies(found.names[0]))
      std::swap(found.names[0], found.names[1]);
  }
  return found;
}

SAMPAN_BODY Vocabulary build_vocabulary(const std::filesystem::path& path, const PairFileOptions& options,
                                        const VocabularyLimits& limits, const TokenOptions& tokens) {
  VocabularyBuilder builder(tokens);
  PairFileOptions named = options;
  if (!detail::wants_scores(options.kind)) named.label_names = find_labels(path, options).names;
  PairReader reader(path, named);
  const auto count = [&](const PairLine& line) {
    for (const std::string& each : line.texts) builder.add(each);
  };
  if (!reader.read(count)) reader.refuse_as_empty();
  while (reader.read(count)) {
  }
  return builder.build(limits);
}

}  // namespace sampan::text
