// sampan_costs_bench: the time and the memory of one call of a public function. scaling.py runs each at two sizes.
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sampan/io.hpp>
#include <sampan/sampan.hpp>
#include <sampan/text.hpp>
#include <sampan/vision.hpp>
#include <string>
#include <vector>

#include "measure.hpp"

namespace {

using namespace sampan;

constexpr const char* usage = R"(Usage: sampan_costs_bench CASE [--threads=N] [--times=N]
Makes one call at N times the case's usual size, and prints a line of JSON: its time, and the memory that it added.
The case `list` prints the names of the others.
)";

using Vector = Tensor<Shape<dyn>>;
using Matrix = Tensor<Shape<dyn, dyn>>;
using Ids = Tensor<Shape<dyn>, std::int64_t>;
using Layers = nn::ModuleList<nn::Linear<2, 2>>;

/// A case prepares its input, and hands what is to be measured to `run`.
class Trial {
 public:
  explicit Trial(Index size) : n(size) { std::filesystem::create_directory(folder); }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  template <class Work>
  void run(const Work& work) const {
    std::ofstream("/proc/self/clear_refs") << 5;  // starts the peak anew
    const double before = bench::peak_resident_mib();
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    std::cout << R"({"size": )" << n << R"(, "ms": )" << taken.count() << R"(, "added_mib": )"
              << bench::peak_resident_mib() - before << "}\n";
  }

  /// `n` numbers below `limit`, in no order.
  std::vector<std::int64_t> scattered(Index limit) const {
    std::vector<std::int64_t> numbers;
    for (Index i = 0; i < n; ++i) numbers.push_back(i * 7919 % limit);
    return numbers;
  }

  const Index n;
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("sampan_costs_" + std::to_string(::getpid()));
};

struct Case {
  const char* name;
  Index usual_size;
  void (*measure)(const Trial&);
};

Matrix sequence(Index steps) {
  auto x = Matrix::randn({steps, 512});
  x.set_requires_grad();
  return x;
}

std::vector<Case> tensor_cases() {
  return {
      {"select-backward", 800,
       [](const Trial& t) {
         const auto x = sequence(t.n);
         auto state = Vector::zeros({512});
         for (Index step = 0; step < t.n; ++step) state = tanh(state + select<0>(x, step));
         t.run([&] { sum(state).backward(); });
       }},
      {"split-backward", 800,
       [](const Trial& t) {
         const auto x = sequence(t.n);
         auto state = Matrix::zeros({1, 512});
         for (const auto& part : split<0>(x, std::vector<Index>(t.n, 1))) state = tanh(state + part);
         t.run([&] { sum(state).backward(); });
       }},
      {"concat-backward", 1000,
       [](const Trial& t) {
         std::vector<Matrix> parts;
         for (Index i = 0; i < t.n; ++i) parts.push_back(sequence(1));
         t.run([&] { sum(concat<0>(parts)).backward(); });
       }},
      {"lookups-backward", 800,
       [](const Trial& t) {
         const nn::Embedding<dyn, 64> table(10000, 64);
         auto state = Tensor<Shape<dyn, 64>>::zeros({8, 64});
         for (Index step = 0; step < t.n; ++step) state = tanh(state + table(Ids(std::vector<std::int64_t>(8, step))));
         t.run([&] { sum(state).backward(); });
       }},
      {"lstm-steps", 500,
       [](const Trial& t) {
         const nn::Lstm<16, 16> lstm;
         const auto x = Tensor<Shape<dyn, dyn, 16>>::randn({4, t.n, 16});
         t.run([&] { sum(lstm(x).output).backward(); });
       }},
      {"bytes-any-max-argmax", 4'000'000,
       [](const Trial& t) {
         const auto bytes = Tensor<Shape<dyn>, std::uint8_t>::ones({t.n});
         const auto flags = Tensor<Shape<dyn>, bool>::ones({t.n});
         t.run([&] { return any(flags).item() + max(bytes).item() + argmax<0>(bytes).item(); });
       }},
      {"bag", 300'000,
       [](const Trial& t) {
         const nn::EmbeddingBag<dyn, 128> bag(1000, 128, SequencePooling::mean);
         const RaggedIds<> ids(std::vector<std::vector<std::int64_t>>{t.scattered(1000)});
         t.run([&] { sum(bag(ids)).backward(); });
       }},
      {"top-k", 100'000,
       [](const Trial& t) {
         const auto x = Vector::randn({t.n});
         t.run([&] { return top_k<0>(x, t.n / 2); });
       }},
      {"index-add", 100'000,
       [](const Trial& t) {
         const auto x = Vector::randn({t.n});
         const Ids positions(t.scattered(t.n / 10));
         t.run([&] { return cumsum<0>(index_add<0>(x, positions, x)); });
       }},
  };
}

std::vector<Case> model_cases() {
  return {
      {"optimizer", 10'000,
       [](const Trial& t) {
         Layers net(t.n / 2);
         t.run([&] { const optim::Optimizer opt{net, optim::Sgd{.lr = 0.1}}; });
       }},
      {"deep-step", 10'000,
       [](const Trial& t) {
         Layers net(t.n / 2);
         optim::Optimizer opt{net, optim::Sgd{.lr = 0.1}};
         t.run([&] { opt.minimize(mean(net(Tensor<Shape<1, 2>>::ones()))); });
       }},
      {"clone", 10'000,
       [](const Trial& t) {
         const Layers net(t.n / 2);
         t.run([&] { return clone(net); });
       }},
      {"weights", 10'000,
       [](const Trial& t) {
         Layers net(t.n / 2);
         t.run([&] { io::load_weights(io::weights_to_bytes(net), net); });
       }},
      {"checkpoint", 2000,
       [](const Trial& t) {
         Layers net(t.n / 2);
         optim::Optimizer opt{net, optim::Adam{}};
         t.run([&] {
           io::save_checkpoint(t.folder / "run", net, opt);
           io::load_checkpoint(t.folder / "run", net, opt);
         });
       }},
      {"merged-lookups", 100,
       [](const Trial& t) {
         nn::Embedding<128, 64> table;
         optim::Optimizer opt{table, optim::GradientMerge{.steps = t.n}, optim::Sgd{.lr = 0.1}};
         const Ids ids(std::vector<std::int64_t>(512, 3));
         t.run([&] {
           for (Index step = 0; step < t.n; ++step) opt.minimize(mean(table(ids)));
         });
       }},
      {"excluded-table", 20'000,
       [](const Trial& t) {
         nn::Embedding<dyn, 64> table(t.n, 64);
         t.run([&] {
           optim::Optimizer opt{table, optim::Sgd{.lr = 0.1}, optim::Lookahead{}, optim::Ema{}};
           opt.set_group("*", {.exclude = {optim::Ema::name, optim::Lookahead::name}});
           opt.minimize(mean(table(Ids::ones({8}))));
         });
       }},
  };
}

template <class Sampler>
void run_epoch(const Trial& t, const Sampler& sampler) {
  const data::TensorDataset samples{Vector::zeros({t.n})};
  t.run([&] {
    Index seen = 0;
    for (data::DataLoader loader{samples, sampler}; const auto& batch : loader) seen += batch.size();
    return seen;
  });
}

std::vector<Case> data_cases() {
  return {
      {"weighted-epoch", 100'000,
       [](const Trial& t) {
         run_epoch(t, data::BatchSampler{data::Weighted(t.scattered(50), {.replacement = false}), 32});
       }},
      {"bucket-epoch", 100'000,
       [](const Trial& t) {
         run_epoch(t, data::BucketSampler{data::Shuffle{t.n}, t.scattered(50), 32});
       }},
      {"poisson-epoch", 20'000,
       [](const Trial& t) {
         run_epoch(t, data::PoissonSampler{t.n, 32});
       }},
      {"curriculum-epoch", 20'000,
       [](const Trial& t) {
         const std::vector<std::int64_t> lengths = t.scattered(64);
         const data::CurriculumMetric length{.name = "length",
                                             .values = lengths,
                                             .admit = data::Admit::by_value,
                                             .min_difficulty = 8,
                                             .max_difficulty = 64,
                                             .pacing = data::LinearPacing{.total_steps = t.n / 32}};
         run_epoch(t, data::CurriculumSampler{t.n, {length}, {.micro_batch = 32}});
       }},
      {"ranking", 3000,
       [](const Trial& t) {
         metrics::Ranking ranking;
         ranking.update(Vector::randn({t.n}), Vector::randn({t.n}), Ids::zeros({t.n}));
         t.run([&] { return ranking.value(); });
       }},
      {"auc", 100'000,
       [](const Trial& t) {
         metrics::Auc auc;
         auc.update(Vector::randn({t.n}), t.scattered(2));
         t.run([&] { return auc.value(); });
       }},
      {"vocabulary-json", 50'000,
       [](const Trial& t) {
         text::VocabularyBuilder builder;
         for (Index word = 0; word < t.n; ++word) builder.add(std::to_string(word));
         t.run([&] { return text::Vocabulary::from_json(builder.build().to_json()); });
       }},
      {"csv-rows", 20'000,
       [](const Trial& t) {
         std::ofstream file(t.folder / "table");
         for (const std::int64_t value : t.scattered(999)) file << value << ",0.5,2\n";
         file.close();
         t.run([&] { return io::read_csv(t.folder / "table"); });
       }},
      {"csv-columns", 3000,
       [](const Trial& t) {
         std::ofstream file(t.folder / "table");
         for (Index cell = 0; cell < 20 * t.n; ++cell)
           file << (cell < t.n ? "x" : "") << cell << ((cell + 1) % t.n == 0 ? '\n' : ',');
         file.close();
         t.run([&] { return io::read_csv(t.folder / "table"); });
       }},
      {"save-among-files", 10'000,
       [](const Trial& t) {
         for (Index i = 0; i < t.n; ++i) std::ofstream(t.folder / std::to_string(i)).close();
         const nn::Linear<2, 2> layer;
         t.run([&] {
           for (int file = 0; file < 50; ++file) io::save_weights(t.folder / "weights", layer);
         });
       }},
  };
}

/// Each image has one object, and a detection of it.
template <class Metric>
void score_images(const Trial& t) {
  const std::vector<vision::Object> objects{{.box = {10, 10, 50, 50}}};
  t.run([&] {
    Metric metric(2);
    for (const std::int64_t rank : t.scattered(t.n)) {
      metric.update(std::vector<vision::Detection>{{objects[0].box, 1, 1 / static_cast<double>(rank + 1)}}, objects);
    }
    return metric.value();
  });
}

std::vector<Case> vision_cases() {
  return {
      {"average-precision", 10'000, score_images<vision::AveragePrecision>},
      {"coco-evaluator", 10'000, score_images<vision::CocoEvaluator>},
      {"priors", 2000,
       [](const Trial& t) {
         vision::Annotations annotations;
         annotations.classes = {"background", "cell"};
         for (const std::int64_t value : t.scattered(t.n)) {
           const vision::Box box{0, 0, static_cast<double>(20 + value % 199), static_cast<double>(20 + value % 173)};
           annotations.images.push_back({std::to_string(value), value, 300, 300, {{.box = box}}});
         }
         const std::vector<Size2d> grids{19, 10, 5, 3, 2, 1};
         t.run([&] { return vision::fit_priors(vision::hold_out(annotations, 0.2).training, grids); });
       }},
  };
}

void run(const bench::Arguments& arguments) {
  set_num_threads(arguments.positive("--threads", num_threads()));
  for (const std::vector<Case>& cases : {tensor_cases(), model_cases(), data_cases(), vision_cases()}) {
    for (const Case& each : cases) {
      if (arguments.workload() == "list") std::cout << each.name << '\n';
      if (arguments.workload() == each.name)
        return each.measure(Trial(each.usual_size * arguments.positive("--times", 1)));
    }
  }
  if (arguments.workload() != "list") throw bench::UsageError("there is no case named " + arguments.workload());
}

}  // namespace

int main(int argc, char** argv) { return bench::run_program(argc, argv, usage, {"--threads", "--times"}, run); }
