// Reads the runs that make_cases.py writes. After `case NAME`, each line is `KEY : VALUES`.
//
//   optimizers.txt
//     list.NAME                      the list of policies that makes the run
//     POLICY, POLICY.SETTING         a policy with its defaults, or one of its settings
//     bias.SETTING, run.SETTING      the group of that parameter, and the loop
//     live_sums, averaged_sums       a weighted sum of the parameters after each step
//     live_last, averaged_last       every parameter after the last step
//     scales                         the loss scale after each step
//   schedules.txt
//     factors                        for each step
//     metrics                        observed after each step
#pragma once

#include <fstream>
#include <map>
#include <sampan/core/error.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "support/stored_cases.hpp"
#include "support/test_data.hpp"

namespace sampan::test {

using StoredRun = std::map<std::string, std::vector<double>>;

/// By name.
inline std::map<std::string, StoredRun> read_stored_runs(const std::string& file_name) {
  const std::string path = stored_file("optim/cases/" + file_name);
  std::ifstream file(path);
  if (!file) detail::fail<IoError>("cannot read ", path);
  std::map<std::string, StoredRun> runs;
  std::string name;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string key;
    words >> key;
    if (key == "case") {
      name = line.substr(key.size() + 1);
    } else {
      runs[name][key] = read_numbers(words).values;
    }
  }
  return runs;
}

}  // namespace sampan::test
