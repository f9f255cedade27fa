#include "optim/battery.hpp"

#include <cmath>
#include <string>

#include "support/catch.hpp"

namespace sampan::test::battery {
namespace {

/// The first name under which they differ by more than `allowed`; empty if there is none.
std::string first_unlike(const Numbers& found, const Numbers& wanted, double allowed = 0) {
  if (found.size() != wanted.size()) return "the list of names";
  for (const auto& [name, values] : wanted) {
    if (!found.contains(name) || found.at(name).size() != values.size()) return name;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!(std::abs(found.at(name)[i] - values[i]) <= allowed)) return name;
    }
  }
  return {};
}

Numbers without_scaler(Numbers numbers) {
  std::erase_if(numbers, [](const auto& named) { return named.first.starts_with("loss_scaler."); });
  return numbers;
}

}  // namespace

TEST_CASE("every stack converges") {
  for_each_stack([](const Factory& make, const Setup& setup) {
    const auto trainer = make(setup);
    const double before = trainer->error();
    trainer->train(0, 30 * static_cast<int>(setup.merge_steps));
    CHECK(trainer->error() < 0.1 * before);
  });
}

TEST_CASE("every wrapper of the battery has an effect") {
  const Factory make = all_rules().front().second;
  const auto after_training = [&](const Setup& setup) {
    const auto trainer = make(setup);
    trainer->train(0, 6);
    return trainer->error();
  };
  const double bare = after_training({{}});
  for (const std::string_view name : excludable) {
    INFO(name);
    CHECK(after_training({{name}}) != bare);
  }
}

#if defined(SAMPAN_TEST_CUDA)
TEST_CASE("a list that the GPU walks at run time gives what the fused one gives") {
  // With Lamb, the list has as many reading passes as any can.
  const optim::Lamb rule{.lr = 0.08, .beta1 = 0.7};
  std::vector<Setup> setups{{{}}, {all_wrappers()}, {all_wrappers(), false}};
  for (const std::string_view name : all_wrappers()) setups.push_back({{name}});
  for (const Setup& setup : setups) {
    CAPTURE(setup.wrappers, setup.sparse);
    const auto walked = entry(rule).second(setup);
    const auto fused = entry(Fused<optim::Lamb>{rule}).second(setup);
    walked->train(0, 12);
    fused->train(0, 12);
    // nvcc may contract other products and sums in each.
    CHECK(first_unlike(walked->numbers(), fused->numbers(), 1e-12).empty());
  }
}
#endif

TEST_CASE("in every stack, saving and loading in mid-run changes no bit") {
  for_each_stack([](const Factory& make, const Setup& setup) {
    const auto unbroken = make(setup);
    const auto resumed = make(setup);
    unbroken->train(0, 5);
    if (setup.wrappers.size() > 1) resumed->train(20, 24);  // so that there is state to be replaced
    resumed->model = unbroken->model;
    copy_state(*unbroken, *resumed);
    unbroken->train(5, 10);
    resumed->train(5, 10);
    CHECK(first_unlike(resumed->numbers(), unbroken->numbers()).empty());
  });
}

TEST_CASE("in every stack, a skipped step changes no bit but the scaler's") {
  for_each_stack([](const Factory& make, const Setup& setup) {
    const auto clean = make(setup);
    const auto troubled = make(setup);
    const int group = static_cast<int>(setup.merge_steps);
    int call = 0;
    for (const double bad : {NAN, INFINITY}) {
      Batch poisoned = batch_of(7);
      slice<0>(poisoned.targets, 9, 10).fill(bad);
      troubled->minimize(poisoned);
      troubled->train(1, group);
      CHECK(first_unlike(without_scaler(troubled->numbers()), without_scaler(clean->numbers())).empty());
      for (Trainer* trainer : {clean.get(), troubled.get()}) trainer->train(call, call + 3 * group);
      call += 3 * group;
    }
    CHECK(first_unlike(without_scaler(troubled->numbers()), without_scaler(clean->numbers())).empty());
  });
}

TEST_CASE("in every stack, sparse gradients update as dense ones do") {
  for_each_stack([](const Factory& make, const Setup& setup) {
    const auto sparse = make(setup);
    const auto dense = make({setup.wrappers, false});
    sparse->train(0, 6);
    dense->train(0, 6);
    CHECK(first_unlike(sparse->numbers(), dense->numbers(), 1e-10).empty());
  });
}

TEST_CASE("in every stack, micro-batches of 1 and 9 samples merge into the batch of 10") {
  for_each_stack([](const Factory& make, const Setup& setup) {
    const auto whole = make({setup.wrappers, true, 1});
    const auto split = make({setup.wrappers, true, 2});
    for (int number = 0; number < 4; ++number) {
      whole->minimize(batch_of(number));
      split->minimize(batch_of(number, 0, 1));
      split->minimize(batch_of(number, 1, 9));
    }
    CHECK(first_unlike(split->numbers(), whole->numbers(), 1e-10).empty());
  });
}

TEST_CASE("under every rule and wrapper, Dpsgd adds only its clipping and noise, and resumes exactly") {
  for (const auto& [rule, make] : all_rules()) {
    INFO(rule);
    const auto plain = make({all_wrappers(), true, 2});
    const auto harmless = make({all_wrappers(), true, 2, optim::Dpsgd{.max_norm = 1e9, .noise_multiplier = 0}});
    for (Trainer* trainer : {plain.get(), harmless.get()}) trainer->train(0, 4);
    CHECK(largest_difference(harmless->model.table, plain->model.table) < 1e-9);

    const Setup noisy{all_wrappers(), true, 2, optim::Dpsgd{.seed = 5}};
    const auto unbroken = make(noisy);
    const auto resumed = make(noisy);
    unbroken->train(0, 3);
    resumed->model = unbroken->model;
    copy_state(*unbroken, *resumed);
    for (Trainer* trainer : {unbroken.get(), resumed.get()}) trainer->train(3, 4);
    CHECK(first_unlike(resumed->numbers(), unbroken->numbers()).empty());
    CHECK(largest_difference(unbroken->model.table, plain->model.table) > 1e-6);
  }
}

}  // namespace sampan::test::battery
