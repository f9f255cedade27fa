// From texts to token ids.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <sampan/io/files/json_config.hpp>
#include <sampan/io/tables/written_numbers.hpp>
#include <sampan/tensor/ragged.hpp>
#include <sampan/text/tokens.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// FNV-1a. Saved models depend on it, so it cannot change.
std::uint64_t hash_of_word(std::string_view word);

struct WordHash {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
  std::size_t operator()(std::string_view word) const { return hash_of_word(word); }
};

using WordNumbers = std::unordered_map<std::string, Index, WordHash, std::equal_to<>>;

}  // namespace detail

namespace text {

/// Any range of strings.
template <class R>
concept Texts = std::ranges::input_range<R> && std::convertible_to<std::ranges::range_reference_t<R>, std::string_view>;

/// How many tokens a vocabulary has known, and how many not.
struct TokenCount {
  Index known = 0;
  Index unknown = 0;
};

/// A list of words, a hash, or nothing but a limit for texts that are ids already. With words, id 0 stands for the
/// unknown.
class Vocabulary {
 public:
  static constexpr Index largest = Index{1} << 31;

  /// Each word with its id. Of a word that comes twice, the first counts.
  explicit Vocabulary(const std::vector<std::pair<std::string, Index>>& words, const TokenOptions& options = {});

  /// For texts such as "12 7 40", whose ids are below `size`.
  static Vocabulary of_ids(Index size) { return {Kind::ids, size, {}}; }
  /// Every word has an id from 1 up to `size`, which it may share with others. It needs no pass over the data.
  static Vocabulary hashed(Index size, const TokenOptions& options = {}) { return {Kind::hashed, size, options}; }

  /// The largest id, plus one: the rows that an embedding table needs.
  Index size() const { return size_; }
  bool takes_ids() const { return kind_ == Kind::ids; }

  /// A text of words that is left with no id gets the one id 0. A ValueError names a bad id, or text that is not UTF-8.
  std::vector<std::int64_t> encode(std::string_view given) const;

  template <Texts R>
  RaggedIds<> encode(const R& texts) const {
    std::vector<std::vector<std::int64_t>> all;
    if constexpr (std::ranges::sized_range<R>) all.reserve(std::ranges::size(texts));
    for (const auto& each : texts) all.push_back(encode(std::string_view(each)));
    return RaggedIds<>(all);
  }

  TokenCount count(std::string_view given) const;

  /// All of it, as a saved model carries it.
  std::string to_json() const;

  /// `origin` is what an IoError calls it.
  static Vocabulary from_json(std::string_view json, const std::string& origin = "the vocabulary");

  friend bool operator==(const Vocabulary&, const Vocabulary&) = default;

 private:
  enum class Kind : std::uint8_t { ids, listed, hashed };

  Vocabulary(Kind kind, Index size, const TokenOptions& options);
  std::optional<Index> find(std::string_view token) const;

  Kind kind_;
  Index size_;
  TokenOptions options_;
  detail::WordNumbers ids_;
};

/// Which tokens a vocabulary keeps.
struct VocabularyLimits {
  Index min_count = 1;
  Index max_size = Vocabulary::largest;  ///< the unknown included
};

/// Counts the tokens of texts. Ids go from 1 by falling count, and among equals by the words' bytes.
class VocabularyBuilder {
 public:
  explicit VocabularyBuilder(const TokenOptions& options = {}) : options_(options) {}

  void add(std::string_view given);
  Vocabulary build(const VocabularyLimits& limits = {}) const;

 private:
  TokenOptions options_;
  detail::WordNumbers counts_;
};

}  // namespace text
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/vocabulary.ipp>
#endif
