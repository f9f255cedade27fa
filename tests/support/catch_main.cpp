#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"

#if SAMPAN_CATCH_MAJOR == 3
#include <catch2/catch_all.hpp>
#endif

#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>

namespace {

constexpr int exit_skipped = 77;

/// The Catch2 filter that selects exactly the case of this name.
std::string filter_for(std::string_view name) {
  std::string filter;
  for (const char letter : name) {
    if (std::string_view{R"(\,[]"~*)"}.find(letter) != std::string_view::npos) filter += '\\';
    filter += letter;
  }
  // A leading dash would start an option.
  return name.starts_with('-') ? '\\' + filter : filter;
}

std::string cmake_argument(std::string_view text) { return " [==[" + std::string{text} + "]==]"; }

void print_case(const Catch::TestCaseInfo& info) {
  if (info.isHidden()) return;
  std::cout << "sampan_add_case(" << cmake_argument(info.name) << cmake_argument(filter_for(info.name));
  for (const auto& tag : info.tags) {
#if SAMPAN_CATCH_MAJOR == 3
    std::cout << cmake_argument(std::string{tag.original});
#else
    std::cout << cmake_argument(tag);
#endif
  }
  std::cout << ")\n";
}

/// Prints the calls that DiscoverCases.cmake evaluates. Catch2's own listings differ between its versions.
void list_for_ctest() {
  const auto& registry = Catch::getRegistryHub().getTestCaseRegistry();
#if SAMPAN_CATCH_MAJOR == 3
  for (const auto& handle : registry.getAllTests()) print_case(handle.getTestCaseInfo());
#else
  for (const auto& info : registry.getAllTests()) print_case(info);
#endif
}

bool runs_cases(const Catch::ConfigData& options) {
#if SAMPAN_CATCH_MAJOR == 2
  if (options.listTestNamesOnly) return false;
#endif
  return !(options.showHelp || options.libIdentify || options.listTests || options.listTags || options.listReporters);
}

}  // namespace

int main(int argc, char** argv) {
  Catch::Session session;
  if (argc == 2 && std::string_view{argv[1]} == "--list-for-ctest") {
    list_for_ctest();
    return EXIT_SUCCESS;
  }
#if SAMPAN_CATCH_MAJOR == 2
  // Otherwise a filter that selects nothing passes.
  session.configData().warnings = Catch::WarnAbout::NoTests;
#endif
  if (session.applyCommandLine(argc, argv) != 0) return EXIT_FAILURE;
  if (sampan::test::find_obstacle != nullptr && runs_cases(session.configData())) {
    if (const std::string obstacle = sampan::test::find_obstacle(); !obstacle.empty()) {
      std::cout << "skipped: " << obstacle << '\n';
      return exit_skipped;
    }
  }
  // Catch2 returns the number of failed assertions, and 77 of those must not read as a skip.
  if (session.run() != 0) return EXIT_FAILURE;
  return sampan::test::skipped ? exit_skipped : EXIT_SUCCESS;
}
