// Runs the optimizer's passes with a small program, so that a back end can be compared with the reference.
#pragma once

#include <cstdint>
#include <sampan/core/array.hpp>
#include <vector>
#include "reference/update.hpp"

#include "support/kernel_check.hpp"
#include "support/trial_program.hpp"

namespace sampan::test {

template <class T>
struct TrialParameter {
  /// With a `width`, the gradient is sparse.
  TrialParameter(Seeded& seeded, Index size, Index width = 0, double share_of_rows = 0.3, std::uint32_t without = 0)
      : row_width(width),
        excluded(without),
        updates(seeded.integers<double>(1, 0, 3)),
        value(seeded.values<T>(size)),
        state(seeded.values<T>(2 * size + 3, 0, 1)) {
    for (Index row = 0; width > 0 && row < size / width; ++row) {
      if (seeded.real(0, 1) < share_of_rows) rows.push_back(row);
    }
    gradient = seeded.values<T>(width > 0 ? static_cast<Index>(rows.size()) * width : size);
    if (width == 0) return;
    rows.resize(rows.size() + 2, detail::no_row);
    gradient.resize(rows.size() * static_cast<std::size_t>(width));
  }

  Index row_width;
  std::uint32_t excluded;
  std::vector<double> updates;
  std::vector<T> value;
  std::vector<T> state;  ///< two arrays, with a gap of three between them
  std::vector<T> gradient;
  std::vector<std::int64_t> rows;
};

template <class T>
std::vector<TrialParameter<T>> odd_trial_parameters(Seeded& seeded) {
  std::vector<TrialParameter<T>> parameters;
  for (const Index size : {0, 1, 32, 0, 211, 2051}) parameters.emplace_back(seeded, size);
  parameters.emplace_back(seeded, 0, 4);
  parameters.emplace_back(seeded, 23, 1);
  for (const std::uint32_t excluded : {0U, 1U, 2U, 3U}) {
    for (const double share : {0.0, 0.3, 1.0}) parameters.emplace_back(seeded, 19 * 7, 7, share, excluded);
  }
  return parameters;
}

template <class T>
struct TrialRun {
  std::vector<TrialParameter<T>> parameters;
  std::vector<detail::StepControl> control{{.lr = 0.5, .updates = 3, .loss_scale = 4, .weight = 0.5}};
  std::vector<double> sums{};
};

/// Makes two steps, with everything copied to `memory` and back.
template <class Device, class T>
TrialRun<T> after_two_steps(Device device, detail::Memory& memory, const std::vector<TrialParameter<T>>& parameters) {
  TrialRun<T> run{parameters};
  std::vector<std::pair<void*, detail::Array>> mirrors;
  const auto mirror = [&]<class E>(std::vector<E>& host) {
    const Dims bytes{static_cast<Index>(host.size() * sizeof(E))};
    mirrors.emplace_back(host.data(), detail::Array::from_host(memory, dtype_of<std::uint8_t>, bytes, host.data()));
    return mirrors.back().second.template data<E>();
  };
  std::vector<detail::UpdateTarget> targets;
  targets.reserve(parameters.size());
  for (TrialParameter<T>& own : run.parameters) {
    const auto size = static_cast<Index>(own.value.size());
    targets.push_back({size,
                       mirror(own.value),
                       mirror(own.state),
                       size + 3,
                       mirror(own.updates),
                       mirror(own.gradient),
                       {.excluded = own.excluded},
                       mirror(own.rows),
                       static_cast<Index>(own.rows.size()),
                       own.row_width});
  }
  std::vector<double> factors{0.25, 1};
  run.sums.resize((targets.size() + 1) * detail::sums_per_pass);
  const detail::StepTables tables{
      mirror(run.control), mirror(factors), 2, mirror(run.sums), 1, static_cast<Index>(targets.size())};
  for (int step = 0; step < 2; ++step) {
    memory.zero(tables.sums, run.sums.size() * sizeof(double));
    launch(device, detail::Measure<T, TrialProgram, 0>{{}, tables, targets});
    launch(device, detail::Update<T, TrialProgram>{{}, tables, targets, {2, 0.5, 2, 1}});
  }
  for (const auto& [host, array] : mirrors) memory.download(host, array.address(), array.bytes());
  return run;
}

/// `overflows` says whether a gradient is not finite.
template <class Device, class T>
void check_steps(Device device, const std::vector<TrialParameter<T>>& parameters, bool overflows = false) {
  const TrialRun<T> expected = after_two_steps(detail::Reference{}, Cpu::memory(), parameters);
  const TrialRun<T> actual = after_two_steps(device, device.memory(), parameters);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    CAPTURE(i);
    const TrialParameter<T>& wanted = overflows ? parameters[i] : expected.parameters[i];
    CHECK_CLOSE(actual.parameters[i].value, wanted.value, overflows ? 0 : 1);
    CHECK_CLOSE(actual.parameters[i].state, wanted.state, overflows ? 0 : 1);
    CHECK(actual.parameters[i].updates[0] == parameters[i].updates[0] + (overflows ? 0 : 2));
  }
  CHECK_CLOSE(actual.sums, expected.sums, tolerance<T> / tolerance<double>);
  CHECK(actual.control[0].updates == (overflows ? 3 : 5));
  CHECK(actual.control[0].loss_scale == (overflows ? 1 : 8));
}

/// Dense and sparse gradients of odd sizes, none at all, and one element that is not finite.
template <class T, class Device>
void check_odd_steps(Device device) {
  Seeded seeded(22);
  std::vector<TrialParameter<T>> parameters = odd_trial_parameters<T>(seeded);
  check_steps(device, parameters);
  check_steps(device, std::vector<TrialParameter<T>>{});
  for (const double bad : {infinity, not_a_number}) {
    parameters[5].gradient.back() = static_cast<T>(bad);
    check_steps(device, parameters, true);
  }
}

}  // namespace sampan::test
