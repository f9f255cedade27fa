// Prints the processor seconds that read_csv<double> takes for a file, and the sum of its numbers. For compare_csv.py.
#include <ctime>
#include <exception>
#include <iomanip>
#include <iostream>
#include <sampan/io/tables/csv.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: sampan_csv_bench FILE\n";
    return 2;
  }
  const std::clock_t start = std::clock();
  const auto table = sampan::io::read_csv<double>(argv[1]);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  double sum = 0;
  for (const double value : table.features.to_vector()) sum += value;
  std::cout << std::setprecision(17) << seconds << ' ' << sum << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
