// Writes a checkpoint of the current format, as those in cases/ were written, or loads one and saves it again.
// Usage: checkpoint_tool OUT [IN]
#include <cmath>
#include <iostream>

#include "io/checkpointed_run.hpp"

namespace {

using sampan::test::CheckpointedRun;

void train_from_start(CheckpointedRun& run, int steps) {
  // Batch norm cancels this bias, so Adam would only blow up the rounding noise in its gradient.
  run.net.layer<0>().bias.set_frozen(true);
  run.note = "舢板 \"1\"\n";
  run.limit = HUGE_VAL;
  run.train(steps);
}

CheckpointedRun::Outcome outcome_after(int steps) {
  sampan::manual_seed(1);
  CheckpointedRun run;
  train_from_start(run, steps);
  return run.outcome();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw sampan::ValueError("usage: checkpoint_tool OUT [IN]");
  CheckpointedRun::Outcome later = outcome_after(9);
  sampan::manual_seed(1);
  CheckpointedRun run;
  if (argc == 3) {
    run.load(argv[2], later);
  } else {
    train_from_start(run, 4);
  }
  run.save(argv[1], later);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
