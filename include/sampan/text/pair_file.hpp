// Files of text pairs and triples, as SimNet has them: a sample a line, with tabs between the columns.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <sampan/text/pair_layout.hpp>
#include <sampan/text/vocabulary.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::text {

/// One sample. In a batch its fields are three RaggedIds and a tensor.
struct Pair {
  std::vector<std::int64_t> query{};
  std::vector<std::int64_t> title{};     ///< in a triple, the positive
  std::vector<std::int64_t> negative{};  ///< only in a triple
  std::int64_t label = 0;

  friend bool operator==(const Pair&, const Pair&) = default;
};

/// One line, before a vocabulary has seen it.
struct PairLine {
  Index number = 0;
  std::vector<std::string> texts{};  ///< two or three
  std::int64_t label = 0;
  /// Names the lines of one query: by the file's id if it has one, and else by the query's text.
  std::string group{};
};

/// Reads a file's lines in order.
class PairReader {
 public:
  PairReader(const std::filesystem::path& path, const PairFileOptions& options)
      : options_(options), layout_(path, options), table_(path, layout_.delimiter()) {}

  bool has_labels() const { return layout_.place_of(PairColumn::label).has_value(); }
  bool has_query_ids() const { return layout_.place_of(PairColumn::query_id).has_value(); }
  Index skipped() const { return skipped_; }

  /// Calls `use(PairLine&)` on the next line that is well formed, and returns false if there is none. A ValueError from
  /// `use` makes the line a malformed one.
  template <class Use>
  bool read(const Use& use) {
    while (table_.next(row_)) {
      if (!layout_.is_data(row_)) continue;
      try {
        PairLine line = parse();
        use(line);
        return true;
      } catch (const ValueError& error) {
        if (!options_.skip_bad_lines) table_.lines().refuse_at(row_.line, error.what());
        if (skipped_++ == 0) first_fault_ = detail::text("line ", row_.line, ": ", error.what());
      }
    }
    return false;
  }

  /// For a file that has given nothing.
  [[noreturn]] void refuse_as_empty() const {
    table_.lines().refuse_file("it has no sample", skipped_ > 0 ? " that is well formed; " : "", first_fault_);
  }

 private:
  PairLine parse() {
    using enum PairColumn;
    const Index width = layout_.width();
    if (std::ssize(row_.cells) < width || row_.width() > width || row_.filled() < std::min<Index>(2, width - 1)) {
      const char delimiter = layout_.delimiter();
      detail::fail<ValueError>("needs ", width, " columns (", layout_.names(), ") between ",
                               delimiter == '\t' ? "tabs" : detail::in_quotes({&delimiter, 1}), ", but it has ",
                               row_.width());
    }
    PairLine line{.number = row_.line};
    if (const std::optional<std::size_t> place = layout_.place_of(label)) {
      line.label = detail::written_label(row_.cells[*place]).value_or(-1);
      if (line.label < 0 || line.label >= options_.classes) {
        detail::fail<ValueError>("the label must be a whole number in [0, ", options_.classes, "), but it is ",
                                 detail::in_quotes(row_.cells[*place]));
      }
    }
    line.group = row_.cells[*layout_.place_of(has_query_ids() ? query_id : query)];
    for (const PairColumn column : {query, title, negative}) {
      if (const std::optional<std::size_t> place = layout_.place_of(column))
        line.texts.push_back(std::move(row_.cells[*place]));
    }
    return line;
  }

  PairFileOptions options_;
  detail::PairLayout layout_;
  detail::TableReader table_;
  detail::TableRow row_;
  Index skipped_ = 0;
  std::string first_fault_;
};

/// A line's texts as token ids.
inline Pair encode(const PairLine& line, const Vocabulary& vocabulary) {
  Pair pair{vocabulary.encode(line.texts.at(0)), vocabulary.encode(line.texts.at(1)), {}, line.label};
  if (line.texts.size() > 2) pair.negative = vocabulary.encode(line.texts[2]);
  return pair;
}

/// A whole file in memory, as a data set.
class PairDataset {
 public:
  PairDataset(const std::filesystem::path& path, const Vocabulary& vocabulary, const PairFileOptions& options = {}) {
    PairReader reader(path, options);
    while (reader.read([&](const PairLine& line) { pairs_.push_back(encode(line, vocabulary)); })) {
    }
    if (pairs_.empty()) reader.refuse_as_empty();
    skipped_ = reader.skipped();
  }

  Index size() const { return std::ssize(pairs_); }
  const Pair& operator[](Index index) const { return pairs_.at(static_cast<std::size_t>(index)); }
  Index skipped() const { return skipped_; }

 private:
  std::vector<Pair> pairs_;
  Index skipped_ = 0;
};

/// The same as a data::Stream, for a file that is larger than memory. It checks and counts the lines when it is made.
class PairStream {
 public:
  PairStream(std::filesystem::path path, Vocabulary vocabulary, const PairFileOptions& options = {})
      : path_(std::move(path)),
        vocabulary_(std::make_shared<const Vocabulary>(std::move(vocabulary))),
        options_(options) {
    Reader reader = open();
    while (reader.next()) ++size_;
    if (size_ == 0) reader.lines.refuse_as_empty();
    skipped_ = reader.lines.skipped();
  }

  struct Reader {
    PairReader lines;
    std::shared_ptr<const Vocabulary> vocabulary;

    std::optional<Pair> next() {
      std::optional<Pair> pair;
      lines.read([&](const PairLine& line) { pair = encode(line, *vocabulary); });
      return pair;
    }
  };
  Reader open() const { return {{path_, options_}, vocabulary_}; }

  Index size() const { return size_; }
  Index skipped() const { return skipped_; }

 private:
  std::filesystem::path path_;
  std::shared_ptr<const Vocabulary> vocabulary_;
  PairFileOptions options_;
  Index size_ = 0;
  Index skipped_ = 0;
};

/// From the texts of a file.
inline Vocabulary build_vocabulary(const std::filesystem::path& path, const PairFileOptions& options,
                                   const VocabularyLimits& limits = {}, const TokenOptions& tokens = {}) {
  VocabularyBuilder builder(tokens);
  PairReader reader(path, options);
  const auto count = [&](const PairLine& line) {
    for (const std::string& each : line.texts) builder.add(each);
  };
  if (!reader.read(count)) reader.refuse_as_empty();
  while (reader.read(count)) {
  }
  return builder.build(limits);
}

}  // namespace sampan::text
