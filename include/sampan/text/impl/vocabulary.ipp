// The bodies of text/vocabulary.hpp.
#pragma once

#include <sampan/text/vocabulary.hpp>

namespace sampan::detail {

SAMPAN_BODY std::uint64_t hash_of_word(std::string_view word) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char byte : word) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3U;
  return hash;
}

}  // namespace sampan::detail

namespace sampan::text {

SAMPAN_BODY Vocabulary::Vocabulary(const std::vector<std::pair<std::string, Index>>& words, const TokenOptions& options)
    : Vocabulary(Kind::listed, 1, options) {
  for (const auto& [word, id] : words) {
    if (id < 0 || id >= largest || !detail::is_utf8(word)) {
      detail::fail<ValueError>("Vocabulary: needs UTF-8 and an id in [0, 2^31), but ", detail::in_quotes(word), " has ",
                               id);
    }
    const bool is_new =
        ids_.emplace(options.lowercase ? detail::lowercased(word) : word, word == "<unk>" ? 0 : id).second;
    if (is_new && word != "<unk>") size_ = std::max(size_, id + 1);
  }
}

SAMPAN_BODY std::vector<std::int64_t> Vocabulary::encode(std::string_view given) const {
  std::vector<std::int64_t> ids;
  detail::for_each_token(given, options_, [&](std::string_view token) {
    if (const std::optional<Index> id = find(token); id || options_.keep_unknown) ids.push_back(id.value_or(0));
  });
  if (ids.empty() && !takes_ids()) ids.push_back(0);
  return ids;
}

SAMPAN_BODY TokenCount Vocabulary::count(std::string_view given) const {
  TokenCount found;
  detail::for_each_token(given, options_,
                         [&](std::string_view token) { ++(find(token) ? found.known : found.unknown); });
  return found;
}

SAMPAN_BODY std::string Vocabulary::to_json() const {
  detail::JsonConfig::Json words = detail::JsonConfig::Json::object();
  for (const auto& [word, id] : ids_) words[word] = id;
  const char* const kind = kind_ == Kind::ids ? "ids" : kind_ == Kind::listed ? "listed" : "hashed";
  return detail::JsonConfig::Json{{"kind", kind},
                                  {"size", size_},
                                  {"lowercase", options_.lowercase},
                                  {"characters", options_.characters},
                                  {"keep_unknown", options_.keep_unknown},
                                  {"words", std::move(words)}}
      .dump();
}

SAMPAN_BODY Vocabulary Vocabulary::from_json(std::string_view json, const std::string& origin) {
  const auto saved = detail::JsonConfig::parse(json, origin);
  saved.allow_only({"kind", "size", "lowercase", "characters", "keep_unknown", "words"});
  const auto kind = static_cast<Kind>(saved.choice("kind", {"ids", "listed", "hashed"}));
  Vocabulary loaded(
      kind, saved.whole("size", kind == Kind::hashed ? 2 : 1, {}, largest),
      {saved.flag("lowercase", false), saved.flag("characters", false), saved.flag("keep_unknown", false)});
  const detail::JsonConfig words = saved.child("words");
  for (const std::string& word : words.keys()) loaded.ids_.emplace(word, words.whole(word, 0, {}, loaded.size_ - 1));
  return loaded;
}

SAMPAN_BODY Vocabulary::Vocabulary(Kind kind, Index size, const TokenOptions& options)
    : kind_(kind), size_(size), options_(options) {
  const Index least = kind == Kind::hashed ? 2 : 1;
  if (size < least || size > largest)
    detail::fail<ValueError>("Vocabulary: needs a size from ", least, " to 2^31, but got ", size);
}

SAMPAN_BODY std::optional<Index> Vocabulary::find(std::string_view token) const {
  if (kind_ == Kind::hashed)
    return 1 + static_cast<Index>(detail::hash_of_word(token) % static_cast<std::uint64_t>(size_ - 1));
  if (kind_ == Kind::listed) {
    const auto found = ids_.find(token);
    return found != ids_.end() ? std::optional(found->second) : std::nullopt;
  }
  const std::optional<Index> id = detail::written_integer(token);
  if (!id)
    detail::fail<ValueError>("found ", detail::in_quotes(token), " where a token id must be; words need a vocabulary");
  if (*id < 0 || *id >= size_)
    detail::fail<ValueError>("found the token id ", *id, ", but ids must be in [0, ", size_, ")");
  return id;
}

SAMPAN_BODY void VocabularyBuilder::add(std::string_view given) {
  detail::for_each_token(given, options_, [&](std::string_view token) {
    const auto found = counts_.find(token);
    ++(found != counts_.end() ? found : counts_.emplace(token, 0).first)->second;
  });
}

SAMPAN_BODY Vocabulary VocabularyBuilder::build(const VocabularyLimits& limits) const {
  std::vector<std::pair<std::string, Index>> words;
  for (const auto& [word, count] : counts_) {
    if (count >= limits.min_count && word != "<unk>") words.emplace_back(word, count);
  }
  std::sort(words.begin(), words.end(), [](const auto& a, const auto& b) {
    return a.second != b.second ? a.second > b.second : a.first < b.first;
  });
  words.resize(static_cast<std::size_t>(std::clamp<Index>(limits.max_size - 1, 0, std::ssize(words))));
  if (words.empty()) {
    detail::fail<ValueError>("VocabularyBuilder: a min_count of ", limits.min_count, " and a max_size of ",
                             limits.max_size, " leave none of ", counts_.size(), " words");
  }
  Index id = 0;
  for (auto& word : words) word.second = ++id;
  return Vocabulary(words, options_);
}

}  // namespace sampan::text
