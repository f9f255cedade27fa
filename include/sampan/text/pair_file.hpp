// Files of text pairs and triples, with a sample a line: tables and JSON Lines.
#pragma once
#include <sampan/core/begin_header.inc>

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <sampan/text/pair_labels.hpp>
#include <sampan/text/pair_layout.hpp>
#include <sampan/text/vocabulary.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::text {

/// A class, or a score.
template <class T>
concept PairLabel = std::same_as<T, std::int64_t> || std::same_as<T, float>;

/// One sample. In a batch its fields are three RaggedIds and a tensor.
template <PairLabel Label>
struct BasicPair {
  std::vector<std::int64_t> query{};
  std::vector<std::int64_t> title{};     ///< in a triple, the positive
  std::vector<std::int64_t> negative{};  ///< only in a triple
  Label label = 0;

  friend bool operator==(const BasicPair&, const BasicPair&) = default;
};

/// A sample whose label is a class.
using Pair = BasicPair<std::int64_t>;
/// A sample whose label is any number.
using ScoredPair = BasicPair<float>;

/// One line, before a vocabulary has seen it.
struct PairLine {
  Index number = 0;
  std::vector<std::string> texts{};  ///< two or three
  std::int64_t label = 0;
  /// Names the lines of one query: by the file's id if it has one, and else by the query's text.
  std::string group{};
  double score = 0;  ///< the label as a real number; in a file of scores, only this is set
};

/// Reads a file's lines in order.
///
/// A table has tabs, commas, semicolons or bars between at most 1,000 columns. Quotes around a whole cell are removed;
/// between tabs, one that does not close belongs to the text. In JSON Lines, every line is an object or every line a
/// list, of at most 64 levels; `null` is an empty cell, and only an ignored column can hold a list or an object. A text
/// can be empty, but a line needs two cells that are not.
///
/// A label is a whole number, `true` or `false`, one of `label_names` (at most 10,000, of 200 bytes), or a score, in
/// which a comma is a decimal mark. A pair has no label, and is left out, if its cell is `-`, is empty among scores, or
/// is -1 beside a `hypothesis`. A test file with -1 or `hidden` in all its first rows has no labels.
///
/// These need no option but their kind, also as GLUE and Hugging Face export them: the STS Benchmark, JSTS, and
/// SemEval's `STS.input.NAME.txt` with `STS.gs.NAME.txt` beside it (scored); SNLI, MultiNLI, QNLI, RTE, MRPC and Quora
/// (labeled); and SICK (either).
class PairReader {
 public:
  PairReader(const std::filesystem::path& path, const PairFileOptions& options);

  bool has_labels() const { return layout_.place_of(PairColumn::label).has_value(); }
  bool has_query_ids() const { return layout_.place_of(PairColumn::query_id).has_value(); }
  bool has_negatives() const { return layout_.place_of(PairColumn::negative).has_value(); }
  /// Whether the labels are from a column that is known to hold scores.
  bool has_scores() const { return layout_.has_scores(); }
  Index skipped() const { return skipped_; }
  /// How many pairs were left out because the file marks them as having no label.
  Index unlabeled() const { return unlabeled_; }

  /// Calls `use(PairLine&)` on the next line that is well formed, and returns false if there is none. A ValueError from
  /// `use` makes the line a malformed one.
  template <class Use>
  bool read(const Use& use) {
    while (rows_.next(row_, layout_.width())) {
      if (!layout_.is_data(row_.table)) continue;
      try {
        std::optional<PairLine> line = parse();
        if (!line) continue;
        use(*line);
        return true;
      } catch (const ValueError& error) {
        if (!options_.skip_bad_lines) rows_.lines().refuse_at(row_.table.line, error.what());
        if (skipped_++ == 0) first_fault_ = detail::text("line ", row_.table.line, ": ", error.what());
      }
    }
    return false;
  }

  /// For a file that has given nothing.
  [[noreturn]] void refuse_as_empty() const;

 private:
  friend PairLabels find_labels(const std::filesystem::path& path, const PairFileOptions& options);

  std::optional<PairLine> parse();
  void parse_label(const std::string& cell, PairLine& line);
  Index class_named(const std::string& cell);

  PairFileOptions options_;
  detail::PairLayout layout_;
  detail::PairRows rows_;
  detail::PairRow row_;
  std::unordered_map<std::u32string, Index> classes_;  ///< by their folded names
  bool collects_names_ = false;
  Index skipped_ = 0;
  Index unlabeled_ = 0;
  std::string first_fault_;
};

/// A line's texts as token ids.
template <PairLabel Label = std::int64_t>
BasicPair<Label> encode(const PairLine& line, const Vocabulary& vocabulary) {
  BasicPair<Label> pair{vocabulary.encode(line.texts.at(0)), vocabulary.encode(line.texts.at(1))};
  if (line.texts.size() > 2) pair.negative = vocabulary.encode(line.texts[2]);
  if constexpr (std::same_as<Label, float>) {
    pair.label = static_cast<float>(line.score);
  } else {
    if (line.score != 0 && line.label == 0) detail::fail<ValueError>("a score needs a ScoredPair, not a Pair");
    pair.label = line.label;
  }
  return pair;
}

/// A whole file in memory, as a data set.
template <PairLabel Label>
class BasicPairDataset {
 public:
  BasicPairDataset(const std::filesystem::path& path, const Vocabulary& vocabulary,
                   const PairFileOptions& options = {}) {
    PairReader reader(path, options);
    while (reader.read([&](const PairLine& line) { pairs_.push_back(encode<Label>(line, vocabulary)); })) {
    }
    if (pairs_.empty()) reader.refuse_as_empty();
    skipped_ = reader.skipped();
    unlabeled_ = reader.unlabeled();
  }

  Index size() const { return std::ssize(pairs_); }
  const BasicPair<Label>& operator[](Index index) const { return pairs_.at(static_cast<std::size_t>(index)); }
  Index skipped() const { return skipped_; }
  Index unlabeled() const { return unlabeled_; }

 private:
  std::vector<BasicPair<Label>> pairs_;
  Index skipped_ = 0;
  Index unlabeled_ = 0;
};

/// The same as a data::Stream, for a file that is larger than memory. It checks and counts the lines when it is made.
template <PairLabel Label>
class BasicPairStream {
 public:
  BasicPairStream(std::filesystem::path path, Vocabulary vocabulary, PairFileOptions options = {})
      : path_(std::move(path)),
        vocabulary_(std::make_shared<const Vocabulary>(std::move(vocabulary))),
        options_(std::move(options)) {
    Reader reader = open();
    while (reader.next()) ++size_;
    if (size_ == 0) reader.lines.refuse_as_empty();
    skipped_ = reader.lines.skipped();
    unlabeled_ = reader.lines.unlabeled();
  }

  struct Reader {
    PairReader lines;
    std::shared_ptr<const Vocabulary> vocabulary;

    std::optional<BasicPair<Label>> next() {
      std::optional<BasicPair<Label>> pair;
      lines.read([&](const PairLine& line) { pair = encode<Label>(line, *vocabulary); });
      return pair;
    }
  };
  Reader open() const { return {{path_, options_}, vocabulary_}; }

  Index size() const { return size_; }
  Index skipped() const { return skipped_; }
  Index unlabeled() const { return unlabeled_; }

 private:
  std::filesystem::path path_;
  std::shared_ptr<const Vocabulary> vocabulary_;
  PairFileOptions options_;
  Index size_ = 0;
  Index skipped_ = 0;
  Index unlabeled_ = 0;
};

/// A data set of Pair.
using PairDataset = BasicPairDataset<std::int64_t>;
/// A data set of ScoredPair.
using ScoredPairDataset = BasicPairDataset<float>;
/// A stream of Pair.
using PairStream = BasicPairStream<std::int64_t>;
/// A stream of ScoredPair.
using ScoredPairStream = BasicPairStream<float>;

/// From a training file: the range of its scores; or, if its labels are words, their names for the option
/// `label_names`. Those are in alphabetical order, but of two, one such as "not_entailment" or "irrelevant" is class 0.
PairLabels find_labels(const std::filesystem::path& path, const PairFileOptions& options);

/// From the texts of a file.
Vocabulary build_vocabulary(const std::filesystem::path& path, const PairFileOptions& options,
                            const VocabularyLimits& limits = {}, const TokenOptions& tokens = {});

}  // namespace sampan::text

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/pair_file.ipp>
#endif

#include <sampan/core/end_header.inc>
