// sampan_operations_bench: times one operation when it is told to, so that a peer can take turns with it.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <limits>
#include <sstream>
#include <string>

#include "../measure.hpp"
#include "cases.hpp"

namespace {

constexpr const char* usage = R"(Usage: sampan_operations_bench [--threads=N]
For each line "CASE TYPE CALLS EXTENT..." on the standard input, makes that many calls, and prints the time of the
quickest in microseconds. For no calls, it prints the sum of the result's magnitudes.
)";

double quickest_microseconds(const bench::Call& call, int calls) {
  using Clock = std::chrono::steady_clock;
  double quickest = std::numeric_limits<double>::max();
  for (int i = 0; i < calls; ++i) {
    const auto start = Clock::now();
    call(false);
    quickest = std::min(quickest, std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  return quickest;
}

void run(const bench::Arguments& arguments) {
  sampan::set_num_threads(arguments.positive("--threads", 1));
  bench::Cases cases;
  bench::add_elementwise_cases(cases);
  bench::add_matrix_cases(cases);
  bench::add_image_cases(cases);
  std::cout.precision(9);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string name;
    std::string type;
    int calls = 0;
    words >> name >> type >> calls;
    sampan::Dims dims;
    for (sampan::Index extent = 0; words >> extent;) dims.push_back(extent);
    const auto found = cases.find(name.append(" ").append(type));
    if (found == cases.end()) throw bench::UsageError("there is no case named '" + name + "'");
    const bench::Call call = found->second(dims);
    std::cout << (calls > 0 ? quickest_microseconds(call, calls) : call(true)) << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) { return bench::run_program(argc, argv, usage, {"--threads"}, run); }
