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
  PairReader(const std::filesystem::path& path, const PairFileOptions& options);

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
  [[noreturn]] void refuse_as_empty() const;

 private:
  PairLine parse();

  PairFileOptions options_;
  detail::PairLayout layout_;
  detail::TableReader table_;
  detail::TableRow row_;
  Index skipped_ = 0;
  std::string first_fault_;
};

/// A line's texts as token ids.
Pair encode(const PairLine& line, const Vocabulary& vocabulary);

/// A whole file in memory, as a data set.
class PairDataset {
 public:
  PairDataset(const std::filesystem::path& path, const Vocabulary& vocabulary, const PairFileOptions& options = {});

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
  PairStream(std::filesystem::path path, Vocabulary vocabulary, const PairFileOptions& options = {});

  struct Reader {
    PairReader lines;
    std::shared_ptr<const Vocabulary> vocabulary;

    std::optional<Pair> next();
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
Vocabulary build_vocabulary(const std::filesystem::path& path, const PairFileOptions& options,
                            const VocabularyLimits& limits = {}, const TokenOptions& tokens = {});

}  // namespace sampan::text

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/pair_file.ipp>
#endif
