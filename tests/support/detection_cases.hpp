#pragma once

// Reads the cases that tests/vision/make_detection_cases.py writes.
#include <fstream>
#include <map>
#include <sampan/tensor/tensor.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "support/stored_cases.hpp"
#include "support/test_data.hpp"

namespace sampan::test {

struct DetectionCase {
  std::map<std::string, Numbers> entries;

  /// The file holds floats, in as few digits as tell them apart.
  template <class T = float>
  std::vector<T> values(const std::string& key) const {
    std::vector<T> converted;
    for (const double value : entries.at(key).values)
      converted.push_back(detail::convert<T>(static_cast<float>(value)));
    return converted;
  }

  template <AnyTensor X>
  X tensor(const std::string& key) const {
    return X(values<detail::ElementOf<X>>(key), entries.at(key).dims);
  }
};

inline DetectionCase detection_case(const std::string& name) {
  const std::string path = stored_file("vision/cases/detection.txt");
  std::ifstream file(path);
  std::string line;
  while (line != "case " + name) {
    if (!std::getline(file, line)) detail::fail<IoError>("cannot read the case ", name, " from ", path);
  }
  DetectionCase stored;
  while (std::getline(file, line) && !line.starts_with("case ")) {
    std::istringstream words(line);
    std::string key;
    words >> key;
    stored.entries[key] = read_numbers(words);
  }
  return stored;
}

}  // namespace sampan::test
