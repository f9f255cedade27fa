// Vocabularies and files of text pairs. Link sampan::text.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/text/characters.hpp>
#include <sampan/text/pair_file.hpp>
#include <sampan/text/vocabulary.hpp>
#include <sampan/text/vocabulary_file.hpp>

#include <sampan/core/end_header.inc>
