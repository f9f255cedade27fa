#include <cmath>
#include <sampan/io/weights/weights.hpp>
#include <string>
#include <vector>

#include "io/checkpointed_run.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/test_data.hpp"

namespace sampan::test {
namespace {

std::vector<float> parameters_of(const CheckpointedRun::Outcome& outcome) {
  std::vector<float> values;
  for_each_parameter(outcome, [&](const std::string& /*name*/, const auto& parameter) {
    for (const float value : parameter.to_vector()) values.push_back(value);
  });
  return values;
}

}  // namespace

// If this fails, users' checkpoints no longer load. Do not write the file again: raise the version, go on reading the
// old one, and add a file.
TEST_CASE("checkpoint: a stored file of version 1 loads, and leads where it did when it was written") {
  manual_seed(77);
  CheckpointedRun run;
  CheckpointedRun::Outcome expected;
  run.load(stored_file("io/cases/checkpoint-v1.safetensors"), expected);
  CHECK(run.step == 4);
  CHECK(run.note == "舢板 \"1\"\n");
  CHECK(run.net.layer<0>().bias.frozen());
  CHECK(run.limit == HUGE_VAL);
  run.train(5);
  CheckpointedRun unbroken;
  unbroken.train(9);
  CHECK(run.epsilon() == unbroken.epsilon());
  CHECK_THAT(parameters_of(run.outcome()), Catch::Matchers::Approx(parameters_of(expected)).margin(1e-4));
}

TEST_CASE("checkpoint: a run that is resumed at any step ends with the same bytes") {
  const ScratchFolder folder;
  constexpr int steps = 7;
  CheckpointedRun::Outcome extra;
  CheckpointedRun unbroken;
  for (int step = 0; step < steps; ++step) {
    unbroken.save(folder / std::to_string(step), extra);
    unbroken.train(1);
  }
  unbroken.save(folder / "unbroken", extra);

  // Used again and again, so later loads also go back in time.
  CheckpointedRun resumed;
  for (int step = steps - 1; step >= 0; --step) {
    CAPTURE(step);
    resumed.load(folder / std::to_string(step), extra);
    resumed.train(steps - step);
    resumed.save(folder / "resumed", extra);
    CHECK((read_file(folder / "resumed") == read_file(folder / "unbroken")));
  }
}

TEST_CASE("checkpoint: two models and two optimizers resume together") {
  using Line = nn::Linear<2, 2>;
  struct Gan {
    void train() {
      const auto fake = [&] { return generator(Tensor<Shape<4, 2>>::randn()); };
      critic_opt.minimize(mse_loss(critic(fake()), Tensor<Shape<4, 2>>::zeros()));
      generator_opt.minimize(mse_loss(critic(fake()), Tensor<Shape<4, 2>>::ones()));
    }

    Line generator;
    Line critic;
    optim::Optimizer<optim::Adam> generator_opt{generator, optim::Adam{}};
    optim::Optimizer<optim::Adam> critic_opt{critic, optim::Adam{}};
  };
  const ScratchFolder folder;
  Gan first;
  first.train();
  io::save_checkpoint(folder / "gan", first.generator, first.critic, first.generator_opt, first.critic_opt);
  first.train();

  Gan second;
  io::load_checkpoint(folder / "gan", second.generator, second.generator_opt, second.critic, second.critic_opt);
  second.train();
  CHECK(io::weights_to_bytes(second.generator) == io::weights_to_bytes(first.generator));
  CHECK(io::weights_to_bytes(second.critic) == io::weights_to_bytes(first.critic));
}

}  // namespace sampan::test
