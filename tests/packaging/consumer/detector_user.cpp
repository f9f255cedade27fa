// detector_user MODEL DETECTIONS.json: finds, from 8 threads at once, the boxes that `--task=infer` wrote.
#include <atomic>
#include <fstream>
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sampan/models/detector.hpp>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace {

bool finds_the_same(const sampan::models::Detector<>& detector, const nlohmann::json& expected) {
  std::ifstream file(expected["image"].get<std::string>(), std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  nlohmann::json found;
  for (const auto& each : detector.detect(std::as_bytes(std::span(bytes)), {.score_threshold = 0.01})) {
    const auto [xmin, ymin, xmax, ymax] = each.box;
    found.push_back(
        {{"name", each.name}, {"label", each.label}, {"score", each.score}, {"box", {xmin, ymin, xmax, ymax}}});
  }
  return !found.empty() && found == expected["detections"];
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto detector = sampan::models::Detector<>::load(argv[1]);
  const nlohmann::json pictures = nlohmann::json::parse(std::ifstream(argv[2]));
  std::atomic<std::size_t> agreeing = 0;
  {
    std::vector<std::jthread> threads;
    while (threads.size() < 8) {
      threads.emplace_back([&] {
        for (const nlohmann::json& picture : pictures) agreeing += finds_the_same(detector, picture) ? 1 : 0;
      });
    }
  }
  std::cout << agreeing << " of " << 8 * pictures.size() << " calls agree\n";
  return agreeing > 0 && agreeing == 8 * pictures.size() ? 0 : 1;
}
