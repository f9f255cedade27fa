#pragma once

// Reads the cases that tests/ops/make_cases.py writes. After `case NAME`, each line is `KEYWORD EXTENTS : VALUES`:
//
//   input, parameter, integers   an operand, of the element type under test, of its Compute type, or of int64
//   gradient                     that of the operand above it
//   output, extra                the result, and further ones such as running statistics
//   upstream                     the gradient of the output
//   option NAME                  a plain number
//   kinked                       finite differences do not apply
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <optional>
#include <sampan/core/dims.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "support/test_data.hpp"

namespace sampan::test {

struct Numbers {
  Dims dims;
  std::vector<double> values;
};

struct StoredOperand {
  std::string role;
  Numbers numbers;
  std::optional<Numbers> gradient;
};

struct StoredCase {
  std::string name;
  std::string origin;  ///< the file and the line
  std::map<std::string, double, std::less<>> options;
  std::vector<StoredOperand> operands;
  std::vector<Numbers> results;  ///< the output, then the extras
  std::optional<Numbers> upstream;
  bool smooth = true;
};

inline Numbers read_numbers(std::istream& words) {
  Numbers numbers;
  std::string word;
  while (words >> word && word != ":") numbers.dims.push_back(std::stol(word));
  // Streams do not read "nan" and "inf".
  while (words >> word) numbers.values.push_back(std::strtod(word.c_str(), nullptr));
  return numbers;
}

inline void read_entry(StoredCase& stored, const std::string& keyword, std::istream& words) {
  if (keyword == "option") {
    std::string name;
    words >> name;
    stored.options[name] = read_numbers(words).values.at(0);
  } else if (keyword == "kinked") {
    stored.smooth = false;
  } else if (keyword == "upstream") {
    stored.upstream = read_numbers(words);
  } else if (keyword == "gradient") {
    stored.operands.back().gradient = read_numbers(words);
  } else if (keyword == "output" || keyword == "extra") {
    stored.results.push_back(read_numbers(words));
  } else {
    stored.operands.push_back({keyword, read_numbers(words), {}});
  }
}

inline std::vector<StoredCase> read_stored_cases() {
  std::vector<StoredCase> cases;
  for (const char* group : {"unary", "binary", "reductions", "shapes", "products", "windows", "norms", "losses",
                            "sequences", "recurrences", "attention", "resizing", "derivatives"}) {
    const std::string path = stored_file(detail::text("ops/cases/", group, ".txt"));
    std::ifstream file(path);
    if (!file) detail::fail<IoError>("cannot read ", path);
    std::string line;
    for (int number = 1; std::getline(file, line); ++number) {
      std::istringstream words(line);
      std::string keyword;
      words >> keyword;
      if (keyword == "case") {
        cases.emplace_back().name = line.substr(keyword.size() + 1);
        cases.back().origin = detail::text(path, ":", number);
      } else {
        read_entry(cases.back(), keyword, words);
      }
    }
  }
  return cases;
}

inline const std::vector<StoredCase>& stored_cases() {
  static const std::vector<StoredCase> cases = read_stored_cases();
  return cases;
}

}  // namespace sampan::test
