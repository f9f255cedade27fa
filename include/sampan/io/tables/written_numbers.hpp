// Numbers as people and spreadsheets write them.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <sampan/core/element.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

bool is_missing_value(std::string_view cell);

/// A finite number with this decimal mark. It can have a sign, groups of thousands, an exponent and a percent sign, or
/// be true or false.
std::optional<double> written_number(std::string_view rest, char decimal);

inline bool is_written_number(std::string_view cell) { return written_number(cell, '.') || written_number(cell, ','); }

/// Whether a `written_number` spells out a whole number, to its last digit, and `kept` is another.
bool is_another_whole_number(std::string_view cell, char decimal, double kept);

/// Whether a cell that is no number reads like one with a unit or a currency, or like a date or a time.
bool is_quantity(std::string_view cell);

/// Digits alone, with a sign or with the ".0" that a spreadsheet adds.
std::optional<Index> written_integer(std::string_view cell);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/tables/impl/written_numbers.ipp>
#endif
