#include <atomic>
#include <cstdint>
#include <sampan/kernels/cpu/update.hpp>
#include <sampan/kernels/reference/update.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

struct UpdateByGradient {
  static constexpr int states = 0;
  SAMPAN_HD double prepare(double lr, std::int64_t /*update*/) const { return lr; }
  template <class L>
  SAMPAN_HD void apply(double lr, L& value, L& gradient, L* /*state*/) const {
    value -= gradient * lr;
  }
};

/// Like Adam, it also moves the elements whose gradient is zero, and it depends on the count of updates.
struct UpdateByMoments {
  static constexpr int states = 2;
  double decay = 0.75;
  SAMPAN_HD double prepare(double lr, std::int64_t update) const { return lr / static_cast<double>(update); }
  template <class L>
  SAMPAN_HD void apply(double rate, L& value, L& gradient, L* state) const {
    state[0] = state[0] * decay + gradient;
    state[1] = state[1] * decay + gradient * gradient;
    value -= state[0] * rate / (sqrt(state[1]) + 0.5);
  }
};

template <class T>
struct UpdatedParameter {
  Index size;
  Index row_width;  ///< zero for a dense gradient
  std::int64_t updates;
  std::vector<T> value;
  std::vector<T> state;  ///< two arrays, with a gap of three between them
  std::vector<T> gradient;
  std::vector<std::int64_t> rows;

  UpdatedParameter(test::Seeded& seeded, Index count, Index width = 0, double share_of_rows = 0.3)
      : size(count),
        row_width(width),
        updates(seeded.integer(0, 3)),
        value(seeded.values<T>(size)),
        state(seeded.values<T>(2 * size + 3, 0, 1)) {
    for (Index row = 0; width > 0 && row < size / width; ++row) {
      if (seeded.real(0, 1) < share_of_rows) rows.push_back(row);
    }
    gradient = seeded.values<T>(width > 0 ? static_cast<Index>(rows.size()) * width : size);
    if (width == 0) return;
    rows.resize(rows.size() + 2, no_row);
    gradient.resize(rows.size() * static_cast<std::size_t>(width));
  }

  UpdateTarget<T> target() {
    return {size,
            value.data(),
            state.data(),
            size + 3,
            &updates,
            gradient.data(),
            row_width > 0 ? rows.data() : nullptr,
            static_cast<Index>(rows.size()),
            row_width};
  }
};

template <class Program, class Device, class T>
std::vector<UpdatedParameter<T>> after_two_updates(Device device, std::vector<UpdatedParameter<T>> parameters) {
  std::vector<UpdateTarget<T>> targets;
  targets.reserve(parameters.size());
  for (UpdatedParameter<T>& parameter : parameters) targets.push_back(parameter.target());
  for (const double lr : {0.5, 0.25}) launch(device, Update<T, Program>{{}, &lr, targets});
  return parameters;
}

template <class Program, class T>
void check_updates(const std::vector<UpdatedParameter<T>>& parameters, std::initializer_list<int> threads = {1}) {
  const auto expected = after_two_updates<Program>(Reference{}, parameters);
  test::for_each_configuration(threads, [&] {
    const auto actual = after_two_updates<Program>(Cpu{}, parameters);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      CAPTURE(Program::states, i);
      CHECK_CLOSE(actual[i].value, expected[i].value);
      CHECK_CLOSE(actual[i].state, expected[i].state);
      CHECK(actual[i].updates == parameters[i].updates + 2);
    }
  });
}

TEMPLATE_TEST_CASE("an update agrees with its reference", "", float, double) {
  test::Seeded seeded(22);
  const std::vector<UpdatedParameter<TestType>> parameters{
      {seeded, 0},     {seeded, 1},           {seeded, 64},       {seeded, 211},     {seeded, 0, 4},
      {seeded, 23, 1}, {seeded, 19 * 21, 21}, {seeded, 35, 5, 0}, {seeded, 35, 5, 1}};
  check_updates<UpdateByGradient>(parameters);
  check_updates<UpdateByMoments>(parameters);
  check_updates<UpdateByMoments, TestType>({});
}

TEST_CASE("an update agrees with its reference on several threads", "[threads]") {
  test::Seeded seeded(23);
  check_updates<UpdateByMoments, float>({{seeded, 9001}, {seeded, 3}, {seeded, 401 * 19, 19}, {seeded, 14, 7, 1}},
                                        {1, 2, 3});
}

bool update_keeps_subnormals() {
  volatile float tiny = 0x1p-140F;
  volatile float doubled = tiny * 2;
  return bits_as<std::uint32_t, float>(+doubled) != 0;
}

TEST_CASE("an update flushes subnormal numbers, and then restores the mode of every thread", "[threads]") {
  test::Seeded seeded(24);
  UpdatedParameter<float> parameter(seeded, 17000);
  parameter.gradient.assign(parameter.gradient.size(), 0);
  parameter.state.assign(parameter.state.size(), 0x1p-140F);
  std::vector<float> flushed(parameter.state.size());
  std::fill_n(flushed.begin() + 17000, 3, 0x1p-140F);

  test::for_each_configuration([&] {
    CHECK_CLOSE(after_two_updates<UpdateByMoments, Cpu, float>({}, {parameter})[0].state, flushed, 0);
    std::atomic<int> keeping = 0;
    cpu::parallel_parts(num_threads(), [&](int /*part*/) { keeping += update_keeps_subnormals() ? 1 : 0; });
    CHECK(keeping == num_threads());
  });

  const cpu::FlushSubnormals callers_choice;
  after_two_updates<UpdateByMoments, Cpu, float>({}, {{seeded, 5}});
  CHECK(!update_keeps_subnormals());
}

}  // namespace
}  // namespace sampan::detail
