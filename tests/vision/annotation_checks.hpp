// What the tests of the annotation readers share.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <sampan/vision/datasets/annotations.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"

namespace sampan::test {

/// A real data set that is no part of the repository, in the folder that SAMPAN_DATA_SETS names. It may be absent.
inline std::filesystem::path outside_data(const char* name) {
  const char* const folder = std::getenv("SAMPAN_DATA_SETS");  // NOLINT(concurrency-mt-unsafe): no test sets it
  return folder == nullptr ? std::filesystem::path() : std::filesystem::path(folder) / name;
}

/// Creates the folders too.
inline std::filesystem::path write_below(const ScratchFolder& folder, const std::string& name,
                                         std::string_view content) {
  std::filesystem::create_directories((folder / name).parent_path());
  return folder.write(name, content);
}

inline std::string all_notes(const vision::Annotations& annotations) {
  std::string all;
  for (const std::string& note : annotations.notes) all += note + '\n';
  return all;
}

/// The same ASCII text with LF ends, as editors and Windows save it.
inline std::vector<std::string> saved_text_forms(std::string_view clean) {
  std::string crlf = "\xef\xbb\xbf";
  std::string loose = "\n";
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char letter : clean) {
    crlf += letter == '\n' ? "\r\n" : std::string(1, letter);
    loose += letter == '\n' ? " \t\n\n  " : std::string(1, letter);
    little += {letter, '\0'};
    big += {'\0', letter};
  }
  return {crlf, loose, little, big, std::string(clean.substr(0, clean.size() - 1))};
}

/// A JPEG file with an EXIF segment that holds only this orientation.
inline std::string jpeg_turned_by(const std::string& jpeg, int orientation) {
  using namespace std::string_literals;
  return jpeg.substr(0, 2) + "\xff\xe1\0\x22"s + "Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
         static_cast<char>(orientation) + std::string(6, '\0') + jpeg.substr(2);
}

}  // namespace sampan::test
