// The bodies of dist/collective/written_parameters.hpp.
#pragma once

#include <cmath>
#include <sampan/dist/collective/written_parameters.hpp>
#include <set>

namespace sampan::detail {

/// Appends a sum with scattered factors, which moves about as far as the values do, and their norm. Unlike a hash,
/// these allow for machines that round differently.
template <class T>
void add_fingerprint(const Array& on_host, std::vector<double>& fingerprints) {
  const T* const values = on_host.data<T>();
  const Index count = on_host.size();
  double sum = 0;
  double squares = 0;
  std::uint64_t state = 0;
  for (Index i = 0; i < count; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const auto value = static_cast<double>(values[i]);
    sum += value * (static_cast<double>(state >> 40) * 0x1p-22 - 2);
    squares += value * value;
  }
  fingerprints.insert(fingerprints.end(), {sum, std::sqrt(squares)});
}

SAMPAN_BODY WrittenParameters::WrittenParameters(OptimizerEngine& engine) {
  engine.parameters.for_each([&](const Tracked& tracked) {
    if (tracked.leaf() != nullptr) parameters_.push_back({tracked.names.front(), tracked.value, 0});
  });
  accept();
}

SAMPAN_BODY void WrittenParameters::state(std::int64_t subject, Statement& statement) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].value.storage().version() == parameters_[i].version) continue;
    statement.written_parameters.push_back({subject, static_cast<std::int64_t>(i)});
  }
}

SAMPAN_BODY void WrittenParameters::compare(Communicator& communicator, const Statements& all,
                                            std::int64_t subject) const {
  std::set<std::size_t> written;
  for (const Statement& each : all) {
    for (const auto& [optimizer, position] : each.written_parameters) {
      if (optimizer == subject) written.insert(static_cast<std::size_t>(position));
    }
  }
  if (written.empty() || all.size() == 1) return;
  if (*written.rbegin() >= parameters_.size()) Statement::report_garbled();

  Statement own;
  for (const std::size_t position : written) {
    const Array values = in_memory(Cpu::memory(), parameters_[position].value);
    (values.dtype() == DType::f64 ? add_fingerprint<double> : add_fingerprint<float>)(values, own.sums);
  }
  communicator.start_gather(own.encoded());
  const std::vector<std::string> heard = communicator.gathered();
  const std::vector<double> first = Statement::decoded(heard.front()).sums;
  for (std::size_t rank = 1; rank < heard.size(); ++rank) {
    const std::vector<double> other = Statement::decoded(heard[rank]).sums;
    if (other.size() != own.sums.size() || first.size() != own.sums.size()) Statement::report_garbled();
    std::size_t at = 0;
    for (const std::size_t position : written) {
      if (std::abs(other[at] - first[at]) + std::abs(other[at + 1] - first[at + 1]) > 1e-4 * first[at + 1]) {
        fail<JobError>("job: the program has written '", parameters_[position].name, "', and rank ", rank,
                       " now has other values than rank 0. Write it before job.attach, which gives all ranks those of "
                       "rank 0, or write the same values on every rank");
      }
      at += 2;
    }
  }
}

SAMPAN_BODY void WrittenParameters::accept() {
  for (Parameter& parameter : parameters_) parameter.version = parameter.value.storage().version();
}

}  // namespace sampan::detail
