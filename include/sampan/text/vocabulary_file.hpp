// Vocabularies that come as a file.
#pragma once

#include <filesystem>
#include <sampan/io/tables/table_reader.hpp>
#include <sampan/text/vocabulary.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sampan::text {

/// Each line is a word and its id, or only a word, whose id is then its place from 1. `encoding` is a name from `iconv
/// -l`.
Vocabulary read_vocabulary(const std::filesystem::path& path, const TokenOptions& options = {},
                           const std::string& encoding = "UTF-8");

}  // namespace sampan::text

#if !defined(SAMPAN_COMPILED_TEXT)
#include <sampan/text/impl/vocabulary_file.ipp>
#endif
