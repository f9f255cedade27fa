// The bodies of dist/mpi_pipeline.hpp.
#pragma once

#include <sampan/dist/mpi_pipeline.hpp>

namespace sampan::detail {

SAMPAN_BODY StageOnRank::StageOnRank(StageLink& link, std::span<const Index> samples) : link_(link) {
  for (const Index sample : samples) agreement_ = digest_with(agreement_, static_cast<std::uint64_t>(sample));
}

SAMPAN_BODY StepTotals StageOnRank::run(std::deque<StageRunner>& runners) {
  StageRunner& runner = runners.front();
  while (!runner.is_done()) {
    const Index sender = runner.sender();
    const Index receiver = runner.receiver();
    const Parcel result =
        runner.advance(sender != StageRunner::nobody ? link_.receive(sender, Errand::step, agreement_) : Parcel{});
    if (receiver != StageRunner::nobody) link_.send(receiver, Errand::step, result, agreement_);
  }
  // This is also what keeps every stage from its update until all have got through.
  const StepTotals& own = runner.totals();
  std::array totals{own.weighted_loss, own.weight, own.assumed_weight, own.stages_trained};
  link_.add_up(Errand::loss, totals);
  return {totals[0], totals[1], totals[2], totals[3]};
}

}  // namespace sampan::detail
