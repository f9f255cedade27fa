// Trains SimNet from an AnyQ config, predicts with it, ranks texts for a query, and exports their vectors.
#include <iomanip>
#include <iostream>
#include <sampan/models/simnet/anyq_config.hpp>

#include "common/job_command_line.hpp"
#include "simnet/flags.hpp"
#include "simnet/generated_data.hpp"

namespace simnet {
namespace {

using namespace sampan;

bool serves(const Flags& flags) { return flags.task_type == "rank" || flags.task_type == "export"; }

bool same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return equivalent(a, b, ignored);
}

void check_flags(const Flags& flags) {
  const auto require = [&](bool holds, const char* what) {
    if (!holds) throw CLI::ValidationError("--task_type=" + flags.task_type, what);
  };
  require(serves(flags) != flags.input.empty(), "rank and export need --input, and no other task takes it");
  require((flags.task_type == "rank") != flags.query.empty(), "rank needs --query, and no other task takes it");
  require((flags.task_type == "export") != flags.output.empty(), "export needs --output, and no other task takes it");
  require(!same_file(flags.input, flags.output), "--output would replace --input");
  require(serves(flags) || flags.model.empty() || !flags.conf_file_path.empty(),
          "it needs --conf_file_path with --model");
  require(flags.task_type != "train" || flags.model.empty(),
          "it starts afresh, or with --resume, and takes no --model");
  require(flags.task_type == "train" || flags.precision == examples::Precision::float32, "--precision is for training");
  if (flags.is_job() && flags.gpus > 1)
    throw CLI::ValidationError("--gpus", "is for one process; in a job, each trainer has one GPU");
}

models::AnyQConfig read_config(const Flags& flags) {
  if (flags.conf_file_path.empty()) return {};
  models::AnyQConfig config = models::read_anyq_config(flags.conf_file_path);
  config.batch_size = flags.batch_size.value_or(config.batch_size);
  const auto require = [&](const std::filesystem::path& path, const std::string& key) {
    if (path.empty()) throw IoError(flags.conf_file_path + ": '" + key + "' is missing");
  };
  if (flags.task_type == "train") {
    require(config.train_file, "train_file_path");
  } else if (!serves(flags)) {
    require(config.test_file, "test_file_path");
    require(config.result_file, "result_file_path");
    for (const std::filesystem::path& data : {config.train_file, config.test_file}) {
      if (same_file(data, config.result_file))
        throw IoError(flags.conf_file_path + ": 'result_file_path' is a data file");
    }
  }
  return config;
}

void run(Flags flags) {
  const models::AnyQConfig config = read_config(flags);
  if (examples::is_server(flags)) return serve(flags, config);
  examples::Team team(flags, backends.gpu.nccl_job);
  // The flag wins. The config's wish for a GPU is only a wish, since AnyQ ships one that has it.
  if (!flags.use_gpu && !config.use_cuda.value_or(true)) flags.use_gpu = false;
  if (flags.gpus > 1) flags.use_gpu = true;
  const Backend& backend = backends.chosen_by(flags);
  if (&backend == &backends.cpu && !flags.use_gpu && config.use_cuda)
    std::cerr << "use_cuda is set, but no GPU can be used; going on with the CPU\n";
  backend.run(flags, config, team);
}

/// Trains on generated data, and then ranks some titles.
void run_demo(Flags flags) {
  flags.conf_file_path = write_demo_files();
  std::cout << "no --conf_file_path is given, so this uses generated data, in " << demo_folder << std::endl;
  run(flags);
  if (flags.task_type != "train" || flags.iterations || flags.is_job()) return;
  flags.task_type = "rank";
  flags.query = demo_query;
  flags.input = std::filesystem::path(demo_folder) / "titles.txt";
  std::cout << "titles for '" << demo_query << "':" << std::endl;
  run(flags);
}

}  // namespace
}  // namespace simnet

int main(int argc, char** argv) {
  CLI::App app(
      "Trains and uses SimNet, which scores how alike two short texts are. CPU_NUM sets the number of replicas.",
      "simnet");
  simnet::Flags flags;
  examples::add_training_flags(app, flags);
  examples::add_job_flags(app, flags);
  app.add_option("--task_type", flags.task_type, "What to do; infer is another name for predict")
      ->check(CLI::IsMember({"train", "predict", "infer", "rank", "export"}))
      ->capture_default_str();
  app.add_option("--conf_file_path", flags.conf_file_path, "An AnyQ config; by default one for generated data");
  app.add_option("--model", flags.model, "A saved model or its folder; by default the config's use_epoch");
  app.add_option("--query", flags.query, "The text for which rank orders the lines of --input");
  app.add_option("--input", flags.input, "A file with a text on each line");
  app.add_option("--output", flags.output, "Where export writes each text, a tab and its vector");
  examples::add_number(app, "--batch_size", flags.batch_size, sampan::Index{1}, sampan::Index{1} << 30,
                       "Samples a step for each trainer; by default the config's");
  examples::add_number(app, "--workers", flags.workers, 0, 64, "Threads that make batches ahead");
  examples::add_number(app, "--gpus", flags.gpus, 1, 64, "Replicas on this many GPUs");
  app.footer(
      "The config's keys are listed in sampan/models/simnet/anyq_config.hpp. Each line that predict writes has\n"
      "the query, the title, the label if there is one, and then the class, or (cosine + 1) / 2, or with MSELoss\n"
      "the score on the training file's scale. Without MSELoss, AnyQ's files get AnyQ's lines: query id, label\n"
      "and cosine for a pairwise file with query ids, and label and class for a pointwise file of ids with\n"
      "labels.");
  return examples::run(app, argc, argv, [&] {
    simnet::check_flags(flags);
    examples::settle_job_flags(app, flags, flags.task_type == "train");
    flags.apply();
    std::cout << std::fixed << std::setprecision(4);
    const bool needs_config = !simnet::serves(flags) || flags.model.empty();
    if (flags.conf_file_path.empty() && needs_config) return simnet::run_demo(flags);
    simnet::run(flags);
  });
}
