// The one small test that scripts/ports builds for each system and compiler.
//
// Without arguments it checks itself, and exits 1 if anything is wrong. With FOLDER and STEPS it resumes from the
// folder, trains up to that step with a checkpoint after each, and prints the weights' checksum.
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <sampan/io/checkpoint/folder.hpp>
#include <sampan/io/checkpoint/weights_checksum.hpp>
#include <sampan/io/files/line_reader.hpp>
#include <sampan/sampan.hpp>
#include <sampan/text/vocabulary.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using namespace sampan;
namespace fs = std::filesystem;

void require(bool holds, const std::string& claim) {
  if (!holds) throw std::runtime_error("it is not true that " + claim);
}

struct Run {
  std::int64_t first_step = 0;
  float last_loss = 0;
  std::string checksum;
};

/// Learns the mean of a row's squares, which no linear model can. Each batch is random, so a resume needs that state.
Run train(const fs::path& path, std::int64_t steps, std::int64_t save_every) {
  manual_seed(1);
  nn::Sequential<nn::Linear<3, 40>, nn::Relu, nn::Linear<40, 1>> net;
  optim::Optimizer opt{net, optim::Adam{.lr = 0.02}};
  io::CheckpointFolder folder{path};
  const io::ResumeReport report = folder.resume(net, opt);
  Run run;
  if (report.loaded) run.first_step = report.loaded->step;
  for (std::int64_t step = run.first_step + 1; step <= steps; ++step) {
    const auto x = Tensor<Shape<dyn, 3>>::randn({67, 3});
    std::vector<float> means(67);
    const std::vector<float> values = x.to_vector();
    for (std::size_t i = 0; i < values.size(); ++i) means[i / 3] += values[i] * values[i] / 3;
    const auto loss = mse_loss(net(x), Tensor<Shape<dyn, 1>>(means, {67, 1}));
    opt.minimize(loss);
    run.last_loss = loss.item();
    if (step % save_every == 0) folder.save(step, net, opt);
  }
  run.checksum = io::weights_checksum(net);
  return run;
}

template <class Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const IoError& error) {
    return error.what();
  }
  return {};
}

void check_training(const fs::path& root) {
  for (const InstructionSet set : all_instruction_sets) {
    if (!is_supported(set)) continue;
    set_instruction_set(set);
    const fs::path folder = root / name_of(set);
    const Run whole = train(folder / "whole", 120, 60);
    // The best linear model leaves the variance, which is 2/3.
    require(whole.last_loss < 0.1F, "the model learns with " + std::string(name_of(set)));
    train(folder / "broken", 70, 60);
    const Run resumed = train(folder / "broken", 120, 60);
    require(resumed.first_step == 60 && resumed.checksum == whole.checksum, "a resumed run equals an unbroken one");
  }
  const io::CheckpointFolder held{root / "held"};
  const std::string refusal = refusal_of([&] { const io::CheckpointFolder second{root / "held"}; });
  require(refusal.find("another run") != std::string::npos, "a folder's lock keeps a second run out");
  require(refusal.find("模型 ü🚣") != std::string::npos, "a message names its file in UTF-8: " + refusal);
}

void check_text(const fs::path& root) {
  // In UTF-16 with its mark: "é b", CR LF, "b".
  std::ofstream(root / u8"слова.txt", std::ios::binary) << std::string("\xff\xfe\xe9\0 \0b\0\r\0\n\0b\0", 14);
  text::VocabularyBuilder builder{{.keep_unknown = true}};
  io::LineReader lines(root / u8"слова.txt");
  while (const auto line = lines.next()) builder.add(*line);
  require(builder.build().encode("b é c") == std::vector<std::int64_t>{1, 2, 0}, "ids go by falling count");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 3) {
    const Run run = train(argv[1], std::stoll(argv[2]), 1);
    std::printf("from step %d: loss %.4f, weights %s\n", static_cast<int>(run.first_step),
                static_cast<double>(run.last_loss), run.checksum.c_str());
    return 0;
  }
  const fs::path root = fs::temp_directory_path() / ("sampan_port_" + std::to_string(std::random_device()()));
  check_training(root / u8"模型 ü🚣");
  check_text(root / u8"模型 ü🚣");
  fs::remove_all(root);
  std::puts("all checks have passed");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
