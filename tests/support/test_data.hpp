#pragma once

#include <string>

namespace sampan::test {

/// The path of a file that is stored in tests/.
std::string stored_file(const std::string& path_in_tests);

}  // namespace sampan::test
