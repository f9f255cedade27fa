// Times the matrix and convolution kernels beside oneDNN's, and ends with a table of ratios.
//
//   sampan_kernel_bench [--threads=N] [--benchmark_filter=REGEX] [--benchmark_min_time=SECONDS]
//
// oneDNN keeps every array in the format that it prefers, and is not charged for reordering. Sampan's times include
// the packing of weights. A turn counts its quickest call, which other work on the machine disturbs least, and a figure
// is the median turn: the best of all would go to whichever side met a quiet spell.
#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <dnnl.hpp>
#include <exception>
#include <functional>
#include <limits>
#include <list>
#include <memory>
#include <random>
#include <sampan/engine/cpu/convolution.hpp>
#include <sampan/engine/cpu/gemm.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace {

using sampan::Index;
using sampan::detail::ConvGeometry;
using Call = std::function<void()>;
using Description = dnnl::memory::desc;

enum class Pass : std::uint8_t { forward, input_gradient, weight_gradient };

struct Layer {
  const char* name;
  ConvGeometry geometry;
  bool linear = false;
  bool first = false;  ///< whether its input is data, which needs no gradient
};

Layer linear(const char* name, Index batch, Index inputs, Index outputs, bool first = false) {
  return {name, {batch, {1, 1}, {1, 1}, inputs, outputs}, true, first};
}

Layer conv(const char* name, Index batch, Index size, Index inputs, Index outputs, Index taps, Index stride = 1,
           Index groups = 1) {
  const sampan::detail::SlidingAxis axis{size, taps, stride, taps / 2};
  return {name, {batch, axis, axis, inputs, outputs, groups}, false, inputs <= 3};
}

std::vector<Layer> layers() {
  return {linear("tiny/64-64", 32, 64, 64), linear("mlp/784-256", 64, 784, 256, true),
          linear("mlp/256-128", 64, 256, 128), linear("mlp/128-10", 64, 128, 10), conv("cnn/1-32", 64, 28, 1, 32, 3),
          conv("cnn/32-64", 64, 14, 32, 64, 3), linear("cnn/3136-128", 64, 3136, 128),
          conv("ssd/stem", 16, 300, 3, 32, 3, 2), conv("ssd/depthwise-75", 16, 75, 128, 128, 3, 1, 128),
          conv("ssd/depthwise-75-strided", 16, 75, 128, 128, 3, 2, 128),
          conv("ssd/depthwise-19", 16, 19, 512, 512, 3, 1, 512), conv("ssd/pointwise-150", 16, 150, 32, 64, 1),
          conv("ssd/pointwise-19", 16, 19, 512, 512, 1), conv("ssd/extra-10", 16, 10, 256, 512, 3, 2),
          linear("gpt/256-1024", 2048, 256, 1024), linear("gpt/1024-256", 2048, 1024, 256),
          // Shapes that are in no workload, to show that the kernels are not fitted to those above.
          linear("sweep/one-sample", 1, 1000, 500), linear("sweep/seven-samples", 7, 768, 3072),
          linear("sweep/odd", 100, 333, 77), linear("sweep/square", 256, 1500, 1500),
          linear("sweep/tall", 20000, 50, 30), linear("sweep/wide", 24, 100, 20000),
          linear("sweep/deep", 48, 20000, 40), conv("sweep/one-image", 1, 56, 64, 64, 3),
          conv("sweep/many-images", 256, 8, 48, 48, 3), conv("sweep/odd-channels", 5, 33, 19, 45, 3),
          conv("sweep/odd-pointwise", 3, 41, 70, 101, 1), conv("sweep/strided", 12, 30, 40, 72, 3, 2),
          conv("sweep/5x5", 8, 32, 24, 40, 5), conv("sweep/7x7-first", 4, 112, 3, 48, 7, 2),
          conv("sweep/grouped", 8, 28, 128, 128, 3, 1, 4), conv("sweep/narrow-groups", 8, 14, 256, 256, 3, 1, 32),
          conv("sweep/depthwise-odd", 6, 45, 72, 72, 3, 1, 72),
          conv("sweep/depthwise-5x5", 8, 28, 240, 240, 5, 1, 240)};
}

void fill_randomly(float* values, std::size_t count) {
  std::minstd_rand random(1);
  std::generate_n(values, count, [&] { return static_cast<float>(random() % 2000) / 1000 - 0.9995F; });
}

/// A layer's input, weight and output, each of which stands for its own gradient when a pass writes it.
struct Arrays {
  sampan::detail::Scratch<float> x;
  sampan::detail::Scratch<float> weight;
  sampan::detail::Scratch<float> y;

  explicit Arrays(const ConvGeometry& geometry)
      : x(geometry.input_size()), weight(geometry.weight_size()), y(geometry.output_size()) {
    fill_randomly(x.data(), geometry.input_size());
    fill_randomly(weight.data(), geometry.weight_size());
    fill_randomly(y.data(), geometry.output_size());
  }
};

sampan::detail::Gemm<float> product_of(const ConvGeometry& geometry, Pass pass, const Arrays& arrays) {
  const Index batch = geometry.batch;
  const Index in = geometry.in_channels;
  const Index out = geometry.out_channels;
  float* const x = arrays.x.data();
  float* const weight = arrays.weight.data();
  float* const y = arrays.y.data();
  if (pass == Pass::forward) return {1, batch, out, in, {x, in, 1}, {weight, 1, in}, nullptr, {}, y};
  if (pass == Pass::input_gradient) return {1, batch, in, out, {y, out, 1}, {weight, in, 1}, nullptr, {}, x};
  return {1, out, in, batch, {y, 1, out}, {x, in, 1}, nullptr, {}, weight};
}

Call sampan_call(const Layer& layer, Pass pass) {
  return [layer, pass, arrays = std::make_shared<Arrays>(layer.geometry)] {
    using namespace sampan::detail;
    const ConvGeometry& geometry = layer.geometry;
    const sampan::Cpu cpu;
    float* const x = arrays->x.data();
    float* const weight = arrays->weight.data();
    float* const y = arrays->y.data();
    if (layer.linear) return launch(cpu, product_of(geometry, pass, *arrays));
    if (pass == Pass::forward) return launch(cpu, ConvForward<float>{geometry, x, weight, nullptr, nullptr, {}, y});
    if (pass == Pass::input_gradient) return launch(cpu, ConvBackwardInput<float>{geometry, y, weight, x});
    launch(cpu, ConvBackwardWeight<float>{geometry, x, y, weight});
  };
}

Call sgemm_call(const Layer& layer, Pass pass) {
  const auto arrays = std::make_shared<Arrays>(layer.geometry);
  return [arrays, gemm = product_of(layer.geometry, pass, *arrays)] {
    const auto order = [](const auto& matrix) { return matrix.column_stride == 1 ? 'N' : 'T'; };
    const auto pitch = [](const auto& matrix) { return std::max(matrix.row_stride, matrix.column_stride); };
    const dnnl::status status =
        dnnl::sgemm(order(gemm.a), order(gemm.b), gemm.rows, gemm.columns, gemm.depth, 1, gemm.a.data, pitch(gemm.a),
                    gemm.b.data, pitch(gemm.b), 0, gemm.c, gemm.columns);
    if (status != dnnl::status::success) throw std::runtime_error("oneDNN's sgemm failed");
  };
}

/// Binds a primitive to random arrays in the formats that it chose.
Call bound(const dnnl::primitive_desc& plan, Pass pass) {
  constexpr std::array<std::array<int, 3>, 3> roles{{{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
                                                     {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
                                                     {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST}}};
  const dnnl::engine engine = plan.get_engine();
  std::unordered_map<int, dnnl::memory> arguments;
  for (const int role : roles[static_cast<std::size_t>(pass)]) {
    const dnnl::memory array(plan.query_md(dnnl::query::exec_arg_md, role), engine);
    fill_randomly(static_cast<float*>(array.get_data_handle()), array.get_desc().get_size() / sizeof(float));
    arguments.emplace(role, array);
  }
  return [arguments, primitive = dnnl::primitive(plan), stream = dnnl::stream(engine)]() mutable {
    primitive.execute(stream, arguments);
    stream.wait();
  };
}

Call primitive_call(const Layer& layer, Pass pass) {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  constexpr auto training = dnnl::prop_kind::forward_training;
  const auto any = [](const dnnl::memory::dims& dims) {
    return Description(dims, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any);
  };
  const auto& [batch, rows, columns, in, out, groups] = layer.geometry;

  if (layer.linear) {
    const Description x = any({batch, in});
    const Description weight = any({out, in});
    const Description y = any({batch, out});
    const dnnl::inner_product_forward::primitive_desc forward({training, x, weight, y}, engine);
    if (pass == Pass::forward) return bound(forward, pass);
    if (pass == Pass::input_gradient) {
      return bound(dnnl::inner_product_backward_data::primitive_desc({x, weight, y}, engine, forward), pass);
    }
    return bound(dnnl::inner_product_backward_weights::primitive_desc({x, weight, y}, engine, forward), pass);
  }

  constexpr auto direct = dnnl::algorithm::convolution_direct;
  const Description x = any({batch, in, rows.input, columns.input});
  const Description weight = groups == 1 ? any({out, in, rows.taps, columns.taps})
                                         : any({groups, out / groups, in / groups, rows.taps, columns.taps});
  const Description y = any({batch, out, rows.output(), columns.output()});
  const dnnl::memory::dims stride{rows.stride, columns.stride};
  const dnnl::memory::dims padding{rows.padding, columns.padding};
  const dnnl::convolution_forward::primitive_desc forward({training, direct, x, weight, y, stride, padding, padding},
                                                          engine);
  if (pass == Pass::forward) return bound(forward, pass);
  if (pass == Pass::input_gradient) {
    return bound(dnnl::convolution_backward_data::primitive_desc({direct, x, weight, y, stride, padding, padding},
                                                                 engine, forward),
                 pass);
  }
  return bound(dnnl::convolution_backward_weights::primitive_desc({direct, x, weight, y, stride, padding, padding},
                                                                  engine, forward),
               pass);
}

/// Each turn's seconds.
using Turns = std::vector<double>;

/// Infinite if there are none.
double median_of(Turns turns) {
  std::ranges::sort(turns);
  return turns.empty() ? std::numeric_limits<double>::infinity() : turns[(turns.size() - 1) / 2];
}

/// One line of the table.
struct Result {
  std::string name;
  double operations;
  Turns sampan{};
  Turns primitive{};
  Turns sgemm{};
};

void add_benchmark(const std::string& name, Call (*make)(const Layer&, Pass), const Layer& layer, Pass pass,
                   Turns& turns) {
  const auto body = [make, layer, pass, &turns](benchmark::State& state) {
    const Call call = make(layer, pass);
    call();
    double& quickest = turns.emplace_back(std::numeric_limits<double>::max());
    while (state.KeepRunning()) {
      const auto start = std::chrono::steady_clock::now();
      call();
      quickest = std::min(quickest, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), body)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

void add_layer(const Layer& layer, std::list<Result>& results) {
  const ConvGeometry& geometry = layer.geometry;
  for (const auto& [pass, suffix] : {std::pair{Pass::forward, "/forward"}, std::pair{Pass::input_gradient, "/dx"},
                                     std::pair{Pass::weight_gradient, "/dweight"}}) {
    if (layer.first && pass == Pass::input_gradient) continue;
    results.push_back(
        {std::string(layer.name) + suffix, 2 * static_cast<double>(geometry.output_pixels() * geometry.weight_size())});
    Result& result = results.back();
    add_benchmark(result.name + "/sampan", sampan_call, layer, pass, result.sampan);
    add_benchmark(result.name + "/onednn", primitive_call, layer, pass, result.primitive);
    if (layer.linear) add_benchmark(result.name + "/onednn-sgemm", sgemm_call, layer, pass, result.sgemm);
  }
}

void print_summary(const char* title, const std::vector<double>& ratios) {
  if (ratios.empty()) return;
  constexpr double least_wanted = 0.7;
  double logarithms = 0;
  for (const double ratio : ratios) logarithms += std::log(ratio);
  std::printf("%s: geometric mean %.2f; lowest %.2f; %td of %zu under %.1f\n", title,
              std::exp(logarithms / static_cast<double>(ratios.size())), *std::ranges::min_element(ratios),
              std::ranges::count_if(ratios, [](double ratio) { return ratio < least_wanted; }), ratios.size(),
              least_wanted);
}

void print_table(const std::list<Result>& results) {
  const dnnl::version_t& version = *dnnl::version();
  std::printf("\n%d thread(s), %s, oneDNN %d.%d.%d. A ratio above 1 means that Sampan is faster.\n",
              sampan::num_threads(), std::string(name_of(sampan::instruction_set())).c_str(), version.major,
              version.minor, version.patch);
  std::printf("%-34s %10s %8s %10s %6s\n", "kernel", "Sampan us", "GFLOP/s", "oneDNN us", "ratio");
  std::vector<double> of_workloads;
  std::vector<double> of_sweep;
  for (const Result& result : results) {
    const double ours = median_of(result.sampan);
    const double theirs = std::min(median_of(result.primitive), median_of(result.sgemm));
    if (std::isinf(ours) || std::isinf(theirs)) continue;
    const double ratio = theirs / ours;
    std::printf("%-34s %10.1f %8.1f %10.1f %6.2f\n", result.name.c_str(), ours * 1e6, result.operations / ours / 1e9,
                theirs * 1e6, ratio);
    (result.name.starts_with("sweep/") ? of_sweep : of_workloads).push_back(ratio);
  }
  print_summary("workloads", of_workloads);
  print_summary("sweep", of_sweep);
}

/// oneDNN takes its thread count from the OpenMP run time that it was linked with, whichever that is.
void use_threads(int threads) {
  sampan::set_num_threads(threads);
  void* const setter = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
  if (setter == nullptr) throw std::runtime_error("cannot set oneDNN's thread count: it was built without OpenMP");
  reinterpret_cast<void (*)(int)>(setter)(threads);
}

/// With ONEDNN_MAX_CPU_ISA=AVX2 in the environment, both sides keep to AVX2.
void match_instruction_set() {
  if (dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2) sampan::set_instruction_set(sampan::InstructionSet::avx2);
}

}  // namespace

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  int threads = sampan::num_threads();
  for (int i = 1; i < argc; ++i) {
    constexpr std::string_view flag = "--threads=";
    if (!std::string_view(argv[i]).starts_with(flag)) {
      std::fprintf(stderr, "%s: unknown flag %s; give --threads=N or one from --help\n", argv[0], argv[i]);
      return 2;
    }
    threads = std::atoi(argv[i] + flag.size());
  }
  use_threads(threads);
  match_instruction_set();

  std::list<Result> results;
  for (const Layer& layer : layers()) add_layer(layer, results);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  print_table(results);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
