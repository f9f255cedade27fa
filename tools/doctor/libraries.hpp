// Makes each way of calling cuBLAS and cuDNN check itself on `Cuda{}`, and reports the verdicts.
#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <sampan/cuda.hpp>
#include <sampan/engine/cuda/self_check.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "trial.hpp"

namespace doctor {

/// Goes on after a failure, so that one bad call does not hide the next.
class Failures {
 public:
  explicit Failures(std::string topic) : topic_(std::move(topic)) {}

  template <class Work>
  void attempt(const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      if (messages_.insert(error.what()).second) print_row(topic_, std::string("FAILED: ") + error.what());
    }
  }

  bool any() const { return !messages_.empty(); }

 private:
  std::string topic_;
  std::set<std::string> messages_;
};

/// Both directions of a dense layer and of a batch of products. The libraries have other kernels for odd extents.
template <class T>
void run_products(Failures& failures) {
  using namespace sampan;
  using Matrices = Tensor<Shape<dyn, dyn, dyn>, T, Cuda>;
  for (const Index width : {16, 5}) {
    auto x = Tensor<Shape<dyn, dyn>, T, Cuda>::ones({width, width}).set_requires_grad();
    for (const bool bias : {false, true}) {
      const nn::Linear<dyn, dyn, Cuda, Compute<T>> layer(width, width, {.bias = bias});
      failures.attempt([&] { sum(layer(x)).backward(); });
      failures.attempt([&] { sum(nn::chain(x, layer, nn::Relu{})).backward(); });
    }
    auto batch = Matrices::ones({2, width, width}).set_requires_grad();
    failures.attempt([&] { sum(matmul(batch, batch)).backward(); });
  }
}

/// The three passes of the convolutions that networks are made of.
template <class T>
void run_convolutions(Failures& failures) {
  using namespace sampan;
  using namespace sampan::detail;
  constexpr SlidingAxis point{4, 1}, strided_point{4, 1, 2}, window{4, 3, 1, 1}, strided{4, 3, 2, 1};
  constexpr SlidingAxis dilated{4, 3, 1, 2, 2};
  // A depthwise layer goes to cuDNN only if it is not 3x3.
  constexpr SlidingAxis wide{4, 5, 1, 2}, strided_wide{4, 5, 2, 2};
  const auto square = [](const SlidingAxis& axis, Index in, Index out, Index groups = 1) {
    return ConvGeometry{1, axis, axis, in, out, groups};
  };
  for (const ConvGeometry& geometry :
       {square(window, 3, 8), square(strided, 3, 8), square(window, 8, 8), square(strided, 8, 8), square(dilated, 8, 8),
        square(point, 8, 8), square(point, 8, 3), square(strided_point, 8, 8), square(wide, 8, 8, 8),
        square(strided_wide, 8, 8, 8), square(window, 16, 16, 2)}) {
    const Cuda device;
    const Array x = zeros<T>(device, {geometry.input_size()});
    const Array y = zeros<T>(device, {geometry.output_size()});
    const Array weight = zeros<T>(device, {geometry.weight_size()});
    const Array dweight = zeros<float>(device, {geometry.weight_size()});
    failures.attempt([&] {
      launch(device,
             ConvForward<T>{.geometry = geometry, .x = x.data<T>(), .weight = weight.data<T>(), .y = y.data<T>()});
    });
    failures.attempt([&] {
      launch(device, ConvBackwardInput<T>{geometry, y.data<T>(), weight.data<T>(), x.data<T>()});
    });
    failures.attempt([&] {
      launch(device, ConvBackwardWeight<T>{geometry, x.data<T>(), y.data<T>(), dweight.data<float>()});
    });
  }
}

/// False if a check fails. A problem that a library declines only costs time, so it is listed but is no failure.
inline bool check_libraries(const std::string& topic) {
  using namespace sampan;
  namespace nvidia = detail::nvidia;
  const std::int64_t fallbacks_before = gpu::convolution_fallbacks();
  Failures failures(topic);
  for (const bool tf32 : {true, false}) {
    gpu::set_tf32(tf32);
    run_products<float>(failures);
    run_convolutions<float>(failures);
  }
  run_products<double>(failures);
  run_products<bfloat16>(failures);
  run_convolutions<bfloat16>(failures);
  run_products<float16>(failures);
  run_convolutions<float16>(failures);
  failures.attempt([] { gpu::synchronize(); });

  struct Tally {
    int kinds = 0;
    int agreed = 0;
  };
  std::map<std::string_view, Tally> calls;
  const nvidia::Gpu::Turn turn(Cuda{}.memory());
  for (const auto& [kind, record] : nvidia::self_checks(Cuda{}.memory()).kinds) {
    ++calls[kind[0]].kinds;
    calls[kind[0]].agreed += record.verdict == nvidia::Verdict::agreed ? 1 : 0;
    if (record.fallbacks > 0) print_row(topic, "declined, so slower: " + nvidia::describe_kind(kind));
  }
  for (const auto& [call, tally] : calls) {
    print_row(topic, detail::text(call, " passed ", tally.agreed, " of ", tally.kinds, " self-checks"));
  }
  const std::int64_t fallbacks = gpu::convolution_fallbacks() - fallbacks_before;
  const char* const advice = " to a slow kernel. Set CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stdout for the reason";
  print_row(topic, detail::text(fallbacks, " convolution pass(es) fell back from cuDNN", fallbacks > 0 ? advice : ""));
  return !failures.any();
}

}  // namespace doctor
