// Reads what make_resize_cases.py writes, and makes and compares pictures.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sampan/vision/augmentation/uniform_draws.hpp>
#include <sampan/vision/image.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/test_data.hpp"

namespace sampan::test {

struct PillowCase {
  std::string name;
  vision::Image source;
  std::vector<double> settings;
  vision::Image result;
};

inline std::vector<PillowCase> pillow_cases(const std::string& wanted) {
  std::ifstream file(stored_file("vision/cases/pillow.txt"));
  std::map<std::string, vision::Image> sources;
  std::vector<PillowCase> cases;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string kind;
    std::string source;
    std::string word;
    words >> kind >> source;
    std::vector<double> settings;
    while (words >> word && word != ":") settings.push_back(std::stod(word));
    vision::ImageSize size;
    words >> size.width >> size.height >> word;
    vision::Image image(size.width, size.height);
    for (std::size_t i = 0; i < word.size() / 2; ++i) {
      image.data()[i] = static_cast<std::uint8_t>(std::stoi(word.substr(2 * i, 2), nullptr, 16));
    }
    if (kind == "source") sources[source] = image;
    if (kind == wanted) cases.push_back({line.substr(0, line.rfind(' ')), sources.at(source), settings, image});
  }
  REQUIRE(!cases.empty());
  return cases;
}

inline vision::Image random_picture(detail::UniformDraws& draws, Index width, Index height) {
  vision::Image image(width, height);
  std::generate_n(image.data(), 3 * width * height, [&] { return static_cast<std::uint8_t>(draws.below(256)); });
  return image;
}

struct LevelDifference {
  int largest = 0;
  double share = 0;  ///< of the values that differ at all
};

inline LevelDifference level_difference(const vision::Image& a, const vision::Image& b) {
  REQUIRE(a.size() == b.size());
  const Index count = 3 * a.width() * a.height();
  LevelDifference difference;
  for (Index i = 0; i < count; ++i) {
    difference.largest = std::max(difference.largest, std::abs(a.data()[i] - b.data()[i]));
    if (a.data()[i] != b.data()[i]) difference.share += 1 / static_cast<double>(count);
  }
  return difference;
}

}  // namespace sampan::test
