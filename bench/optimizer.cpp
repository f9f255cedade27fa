// sampan_optimizer_bench: times a stack of policies on 10 million parameters, beside the bandwidth of the memory.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/sampan.hpp>
#include <vector>

#include "measure.hpp"

namespace {

using namespace sampan;
namespace cpu = sampan::detail::cpu;

constexpr const char* usage = R"(Usage: sampan_optimizer_bench [--threads=N] [--seconds=S]
Times opt.step() for L2Decay, Adam, Ema and Lookahead on 10 million floats, in turn with two loops that only move as
much memory, and prints one line of JSON.
)";

// peers/pytorch_optimizer.py has the same settings, values and checked steps.
constexpr Index tensors = 10;
constexpr Index tensor_size = 1'000'000;
constexpr Index count = tensors * tensor_size;
constexpr int lookahead_steps = 5;
constexpr int checked_steps = 12;

using Floats = Tensor<Shape<dyn>>;

/// Multiples of 1/1024 between -1 and 1, none of them 0.
Floats pattern(Index tensor, Index stride) {
  Floats values = Floats::zeros({tensor_size});
  float* const data = values.mutable_data();
  for (Index i = 0; i < tensor_size; ++i) data[i] = static_cast<float>((i + tensor) * stride % 1024 * 2 - 1023) / 1024;
  return values;
}

struct Model {
  Model() {
    for (Index tensor = 0; tensor < tensors; ++tensor) {
      weights.emplace_back(pattern(tensor, 7));
      gradients.push_back(pattern(tensor, 13));
    }
  }

  /// Each tensor takes the gradients in turn, so that they change from step to step.
  void give_gradients(std::int64_t step) const {
    for (Index tensor = 0; tensor < tensors; ++tensor)
      weights[tensor].backward_with(gradients[(tensor + step) % tensors]);
  }

  /// The mean square of the way from the initial values.
  double distance() const {
    double total = 0;
    for (Index tensor = 0; tensor < tensors; ++tensor) {
      const Floats initial = pattern(tensor, 7);
      const float* const from = initial.data();
      const float* const to = weights[tensor].data();
      for (Index i = 0; i < tensor_size; ++i) total += static_cast<double>(to[i] - from[i]) * (to[i] - from[i]);
    }
    return total / count;
  }

  std::vector<Parameter<Shape<dyn>>> weights;
  std::vector<Floats> gradients;
  SAMPAN_MEMBERS(weights)
};

/// Memory traffic with next to no arithmetic, over five arrays as long as the model.
class Traffic {
 public:
  static constexpr double side_by_side_bytes = 9.0 * sizeof(float) * count;
  static constexpr double end_to_end_bytes = 10.0 * sizeof(float) * count;

  /// Leaves the first array as recently written as a gradient is.
  void refill() { rewrite(count); }

  /// As the optimizer does: reads one array, and reads and writes the four others.
  void side_by_side() {
    cpu::parallel_for(
        count, 5, [data = data_](cpu::Range range) { add_to_others(data + range.begin, range.size()); }, 64);
  }

  /// Reads and writes all five as one stream, which some processors do faster.
  void end_to_end() { rewrite(5 * count); }

 private:
  // Padded, so that the arrays do not compete for the same sets of the cache.
  static constexpr Index stride = count + 208;

  static void add_to_others(float* data, Index size) {
    cpu::with_lanes<float>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      float* const first = data;
      cpu::for_each_run<L>(size, [&](auto run) SAMPAN_INLINE_LAMBDA {
        const L term = run.load(first);
        SAMPAN_UNROLL
        for (Index i = 1; i < 5; ++i) run.store(first + i * stride, run.load(first + i * stride) + term);
      });
    });
  }

  static void negate(float* data, Index size) {
    cpu::with_lanes<float>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      float* const first = data;
      cpu::for_each_run<L>(size, [&](auto run) SAMPAN_INLINE_LAMBDA { run.store(first, -run.load(first)); });
    });
  }

  void rewrite(Index size) {
    cpu::parallel_for(
        size, 1, [data = data_](cpu::Range range) { negate(data + range.begin, range.size()); }, 64);
  }

  Floats memory_ = Floats::ones({5 * stride});
  float* data_ = memory_.mutable_data();
};

/// The mean time of `work` over one period of Lookahead. `prepare` runs before each call, off the clock.
double seconds_per_call(const std::function<void()>& prepare, const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> total{};
  for (int call = 0; call < lookahead_steps; ++call) {
    prepare();
    const auto start = Clock::now();
    work();
    total += Clock::now() - start;
  }
  return total.count() / lookahead_steps;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void run(const bench::Arguments& arguments) {
  set_num_threads(arguments.positive("--threads", num_threads()));
  const double limit = arguments.positive("--seconds", 1.0);
  Model model;
  optim::Optimizer opt{model, optim::L2Decay{.weight_decay = 0.1}, optim::Adam{.lr = 0.01}, optim::Ema{.decay = 0.9},
                       optim::Lookahead{.alpha = 0.5, .steps = lookahead_steps}};
  for (int step = 0; step < checked_steps; ++step) {
    model.give_gradients(step);
    opt.step();
  }
  const double live_distance = model.distance();
  const double averaged_distance = [&] {
    const auto scope = opt.averaged();
    return model.distance();
  }();

  Traffic traffic;
  std::vector<double> steps, side_by_side, end_to_end;
  for (double total = 0; total < limit || steps.size() < 3; total += steps.back() * lookahead_steps) {
    steps.push_back(seconds_per_call([&] { model.give_gradients(opt.steps()); }, [&] { opt.step(); }));
    side_by_side.push_back(seconds_per_call([&] { traffic.refill(); }, [&] { traffic.side_by_side(); }));
    end_to_end.push_back(seconds_per_call([] {}, [&] { traffic.end_to_end(); }));
  }

  // The gradient is read. The parameter, two moments and the average are read and written, and so, once in a period,
  // is the slow copy.
  const double bytes = (1 + 4 * 2 + 2.0 / lookahead_steps) * sizeof(float) * count;
  std::printf(
      "{\"threads\":%d,\"ms_per_step\":%.4f,\"gb_per_s\":%.3f,\"side_by_side_gb_per_s\":%.3f,"
      "\"end_to_end_gb_per_s\":%.3f,\"live_distance\":%.9g,\"averaged_distance\":%.9g}\n",
      num_threads(), median(steps) * 1e3, bytes / median(steps) / 1e9,
      Traffic::side_by_side_bytes / median(side_by_side) / 1e9, Traffic::end_to_end_bytes / median(end_to_end) / 1e9,
      live_distance, averaged_distance);
}

}  // namespace

int main(int argc, char** argv) { return bench::run_program(argc, argv, usage, {"--threads", "--seconds"}, run); }
