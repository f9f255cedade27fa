// Vocabularies and files of text pairs. Link sampan::text.
#pragma once

#include <sampan/text/characters.hpp>
#include <sampan/text/pair_file.hpp>
#include <sampan/text/vocabulary.hpp>
#include <sampan/text/vocabulary_file.hpp>
