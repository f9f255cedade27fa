// The one source that knows where the checkout is, so that the others compile alike in any folder.
#include "support/test_data.hpp"

#include <filesystem>

std::string sampan::test::stored_file(const std::string& path_in_tests) {
  const std::filesystem::path tests = SAMPAN_TESTS_FOLDER;
  // A program that was carried to another machine is started in its tests/.
  std::error_code ignored;
  return std::filesystem::exists(tests, ignored) ? (tests / path_in_tests).string() : path_in_tests;
}
