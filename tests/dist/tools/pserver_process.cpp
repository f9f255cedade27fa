// One process of a small job with parameter servers, for pserver_test.py. Its role comes from the environment, and the
// rest from arguments of the form key=value. It prints a line for each step, and one of results at the end.
#include <chrono>
#include <csignal>
#include <fstream>
#include <iostream>
#include <map>
#include <sampan/dist/environment.hpp>
#include <sampan/dist/job_checkpoints.hpp>
#include <sstream>
#include <thread>

#include "support/job_cases.hpp"

namespace {

using namespace sampan;

struct Arguments {
  std::string text(const std::string& key, const std::string& otherwise = "") const {
    return values.contains(key) ? values.at(key) : otherwise;
  }
  Index number(const std::string& key, Index otherwise = -1) const {
    return values.contains(key) ? std::stol(values.at(key)) : otherwise;
  }
  /// One for each trainer.
  std::vector<Index> list(const std::string& key) const {
    std::vector<Index> numbers;
    std::istringstream words(text(key));
    for (std::string word; std::getline(words, word, ',');) numbers.push_back(std::stol(word));
    return numbers;
  }

  std::map<std::string, std::string> values;
};

/// Takes its time to be saved.
struct Slow {
  void save_state(StateWriter& /*writer*/) const { std::this_thread::sleep_for(std::chrono::milliseconds(pause)); }
  void load_state(StateReader& /*reader*/) {}

  Index pause;
};

/// The first sample and the count of a trainer's batch. One process takes those of all together.
std::pair<Index, Index> batch_of(const Arguments& arguments, Index step, std::optional<Index> rank) {
  const std::vector<Index> sizes = arguments.list("batches");
  const std::vector<Index> steps = arguments.list("steps");
  Index taken = 0;
  for (Index each = 0; each < std::ssize(sizes); ++each) {
    const Index size = step < steps[each] ? sizes[(each + step) % sizes.size()] : 0;
    if (each == rank) return {1000 * step + taken, size};
    taken += size;
  }
  return {1000 * step, taken};
}

void train(const Arguments& arguments, dist::Job& job, std::optional<Index> rank) {
  // Only rank 0's weights may count.
  manual_seed(job.rank());
  test::JobNet net = arguments.number("sharded") > 0 ? job.build([] { return test::JobNet(); }) : test::JobNet();
  if (arguments.number("biasless") > 0) net.out.bias = decltype(net.out.bias)();
  const auto optimizer = test::policy_case(arguments.text("policy")).optimizer_for(net);
  optimizer->set_schedule([](std::int64_t step) { return 1 / (1 + 0.25 * static_cast<double>(step)); });
  optimizer->set_group("*.bias", {.lr_factor = 0.5});
  optimizer->attach_to(job);

  std::optional<dist::JobCheckpoints> checkpoints;
  Slow slow{job.rank() == 0 ? arguments.number("slow_save", 0) : 0};
  Index step = 0;
  if (!arguments.text("folder").empty()) {
    checkpoints.emplace(job, arguments.text("folder"));
    if (const auto loaded = checkpoints->resume(net, *optimizer, slow).loaded) step = loaded->step;
  }
  const Index first_step = step;
  const Index last_step = rank ? arguments.list("steps")[*rank] : std::ranges::max(arguments.list("steps"));
  while (step < last_step) {
    // To a test's signal, this is a moment like any other; but it can be sure of it.
    if (step == arguments.number("halt_at")) std::raise(SIGSTOP);
    const auto [first, count] = batch_of(arguments, step, rank);
    optimizer->minimize(test::job_loss(net, first, count));
    std::cout << "step " << ++step << std::endl;
    if (checkpoints && step % arguments.number("save_every", 3) == 0) checkpoints->save(step, net, *optimizer, slow);
  }
  if (checkpoints) checkpoints->save_last(step, net, *optimizer, slow);
  job.finish();

  const std::vector<double> weights = test::job_weights(net);
  std::ofstream(arguments.text("weights"), std::ios::binary)
      .write(reinterpret_cast<const char*>(weights.data()), std::ssize(weights) * Index{sizeof(double)});
  std::cout << R"({"first_step": )" << first_step << R"(, "updates": )" << optimizer->steps() << R"(, "scale": )"
            << optimizer->loss_scale() << R"(, "loss": )" << test::job_loss(net, 900000, 40).item() << "}\n";
}

void run(const Arguments& arguments) {
  set_num_threads(1);
  if (arguments.number("local") > 0) {
    dist::LocalJob job;
    return train(arguments, job, std::nullopt);
  }
  dist::ServerSettings settings = dist::server_settings_from_environment();
  settings.asynchronous = arguments.number("async") > 0;
  settings.tolerate_lost_trainers = arguments.number("tolerate") > 0;
  if (arguments.number("staleness") >= 0) settings.max_staleness = arguments.number("staleness");
  settings.log = [](std::string_view line) { std::cerr << std::string(line) + '\n'; };
  if (settings.role == dist::Role::server) return test::policy_case(arguments.text("policy")).serve(settings);
  train(arguments, *test::server_job(settings), settings.rank);
}

}  // namespace

int main(int argc, char** argv) {
  Arguments arguments;
  for (const std::string word : std::span(argv + 1, argv + argc)) {
    arguments.values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  try {
    run(arguments);
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
