#include <cmath>
#include <sampan/models/matcher.hpp>
#include <sampan/models/simnet/anyq_config.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/saved_forms.hpp"
#include "support/test_data.hpp"

using namespace sampan;

namespace {

const text::Vocabulary colours({{"red", 1}, {"green", 2}, {"blue", 3}});

models::Matcher<> small_matcher(models::SimNetKind kind, models::SimNetMode mode) {
  manual_seed(1);
  return {models::SimNet<>({kind, mode, colours.size(), 5, 12, 4, 3}), colours};
}

const std::string anyq_config = R"({
  "net": {"module_name": "gru", "class_name": "GRU", "emb_dim": 32, "gru_dim": 16, "hidden_dim": 8},
  "loss": {"module_name": "hinge_loss", "class_name": "HingeLoss", "margin": 0.2},
  "optimizer": {"class_name": "AdamOptimizer", "learning_rate": 0.01, "beta1": 0.8, "beta2": 0.99, "epsilon": 1e-07},
  "dict_size": 14522, "task_mode": "pairwise", "train_file_path": "data\\my set", "model_path": "models/gru",
  "epoch_num": 10, "batch_size": 64, "num_threads": 4, "use_cuda": 0
}
)";

models::AnyQConfig config_in(const std::string& content) {
  const test::ScratchFolder folder;
  return models::read_anyq_config(folder.write("conf.json", content));
}

}  // namespace

TEST_CASE("a saved matcher ranks as its network scores, whatever else is in the batch") {
  using enum models::SimNetKind;
  const test::ScratchFolder folder;
  const std::vector<std::string> candidates{"blue", "red green red", "mauve", "green blue"};
  for (const auto kind : {bow, cnn, gru, lstm, mm_dnn}) {
    for (const auto mode : {models::SimNetMode::pairwise, models::SimNetMode::pointwise}) {
      CAPTURE(static_cast<int>(kind), static_cast<int>(mode));
      const models::Matcher<> made = small_matcher(kind, mode);
      made.save(folder / "model.safetensors");
      const RandomState before = random_state();
      const auto loaded = models::Matcher<>::load(folder.path());
      CHECK(random_state() == before);
      const std::vector<models::RankedText> ranked = loaded.rank("red blue", candidates);
      REQUIRE(ranked.size() == 4);
      CHECK(std::ranges::is_sorted(ranked, std::greater{}, &models::RankedText::score));
      for (const auto& [index, score] : ranked) {
        const auto alone = made.net(RaggedIds<>{{1, 3}}, colours.encode(std::vector{candidates[index]}));
        CHECK_THAT(score, WithinAbs(made.net.scores(alone).item(), 1e-6));
      }
      CHECK(loaded.rank("red", {}).empty());

      // Texts without a token, and a whole batch of them.
      for (const RaggedIds<>& texts : {RaggedIds<>{{}, {1}}, RaggedIds<>{{}, {}}}) {
        const models::PairBatch<> batch({{0, 1}}, texts, texts, texts, Tensor<Shape<dyn>, std::int64_t>{0, 1});
        const auto loss = models::SimNetLoss{}(made.net, batch);
        loss.backward();
        CHECK(std::isfinite(loss.item()));
        for_each_parameter(made.net,
                           [](const std::string&, const auto& each) { CHECK(std::isfinite(sum(each.grad()).item())); });
      }
    }
  }
}

TEST_CASE("the losses on scores and on positives alone follow from the network's scores") {
  const RaggedIds<> queries{{1}, {2, 3}};
  const RaggedIds<> titles{{1, 2}, {3}};
  const models::PairBatch<Cpu, float> batch({{0, 1}}, queries, titles, RaggedIds<>{{}, {}}, Tensor<Shape<dyn>>{2, 5});
  const models::SimNet<> net = small_matcher(models::SimNetKind::bow, models::SimNetMode::pairwise).net;
  const std::vector<float> own = net.scores(net(queries, titles)).to_vector();
  const std::vector<float> other = net.scores(net(queries, RaggedIds<>{{3}, {1, 2}})).to_vector();
  const models::SimNetLoss squared{.regression = text::ScoreRange{1, 5}};
  CHECK_THAT(squared(net, batch).item(), WithinAbs((std::pow(own[0] - 0.25, 2) + std::pow(own[1] - 1, 2)) / 2, 1e-6));
  const models::SimNetLoss hinge{.margin = 2};
  CHECK_THAT(hinge.with_batch_negatives(net, batch, batch).item(),
             WithinAbs(2 + (other[0] - own[0] + other[1] - own[1]) / 2, 1e-6));
  CHECK(hinge.with_batch_negatives(net, batch.slice(0, 1), batch.slice(0, 1)).item() == 0);
}

TEST_CASE("a saved matcher keeps its labels") {
  const test::ScratchFolder folder;
  models::Matcher<> made = small_matcher(models::SimNetKind::bow, models::SimNetMode::pointwise);
  for (const text::PairLabels& labels :
       {text::PairLabels{{"no", "sí"}}, text::PairLabels{{}, text::ScoreRange{-1, 0.1}}}) {
    made.labels = labels;
    made.save(folder / "model");
    CHECK(models::Matcher<>::load(folder / "model").labels == labels);
  }
  made.labels = {{"one"}};
  CHECK_THROWS_WITH(made.save(folder / "model"), ContainsSubstring("for each class"));
}

TEST_CASE("a matcher of format 1 still loads, and a false one is refused") {
  const std::filesystem::path stored = sampan::test::stored_file("models/cases/matcher-v1.safetensors");
  const auto matcher = models::Matcher<>::load(stored);
  CHECK(matcher.net.options().kind == models::SimNetKind::lstm);
  const std::vector<models::RankedText> ranked = matcher.rank("RED blue", {"green", "blue red"});
  // By bench/peers/simnet_twin.py.
  CHECK(ranked[0].index == 1);
  CHECK_THAT(ranked[0].score, WithinAbs(0.99837528, 1e-6));
  CHECK_THAT(ranked[1].score, WithinAbs(0.00000000, 1e-6));

  const test::ScratchFolder folder;
  const auto refused = [&](const char* old, const char* fresh, const std::string& message) {
    io::Metadata metadata = io::SafetensorsReader(stored).metadata();
    metadata["simnet"] = test::replaced(metadata["simnet"], old, fresh);
    io::save_weights(folder / "false", matcher.net, metadata);
    CHECK_THROWS_WITH(models::Matcher<>::load(folder / "false"), ContainsSubstring(message));
  };
  refused("\"format\":1", "\"format\":3", "newer release");
  refused("\"hidden\":6", "\"hidden\":2000000000", "a larger network than it holds");
  refused("\"hidden\":6", "\"hidden\":7", "the weights do not fit");
  io::save_weights(folder / "bare", matcher.net);
  CHECK_THROWS_WITH(models::Matcher<>::load(folder / "bare"), ContainsSubstring("no saved SimNet"));
}

TEST_CASE("a vocabulary too large for a header is saved as a tensor, in format 2") {
  const auto first = models::Matcher<>::load(test::stored_file("models/cases/matcher-v1.safetensors"));
  const test::ScratchFolder folder;
  detail::matcher_writer(detail::collect_state(first.net), first.net.options(), first.vocabulary, {}, 10)
      .save(folder / "v2");
  CHECK_FALSE(io::SafetensorsReader(folder / "v2").metadata().contains("vocabulary"));
  for (const std::filesystem::path& path :
       {folder / "v2", std::filesystem::path(test::stored_file("models/cases/matcher-v2.safetensors"))}) {
    const auto second = models::Matcher<>::load(path);
    CHECK(second.vocabulary == first.vocabulary);
    CHECK(io::weights_to_bytes(second.net) == io::weights_to_bytes(first.net));
  }
}

TEST_CASE("an AnyQ config is read however it was saved, and a bad one is refused with its key") {
  for (const auto& [name, content] : test::saved_forms(anyq_config)) {
    INFO(name);
    const models::AnyQConfig config = config_in(content);
    CHECK(config.net == models::SimNetOptions{models::SimNetKind::gru, models::SimNetMode::pairwise, 14522, 32, 8, 16});
    const auto adam = std::get<optim::Adam>(config.optimizer);
    CHECK((adam.lr == 0.01 && adam.beta1 == 0.8 && adam.beta2 == 0.99 && adam.epsilon == 1e-7 && !adam.lazy));
    CHECK((config.loss.margin == 0.2 && config.use_epoch == 9 && config.use_cuda == false));
    CHECK(config.train_file == "data/my set");
  }
  const auto refused = [](const char* old, const char* fresh, const std::string& message) {
    CHECK_THROWS_WITH(config_in(test::replaced(anyq_config, old, fresh)), ContainsSubstring("conf.json: " + message));
  };
  refused("learning_rate", "learnig_rate",
          "'optimizer.learnig_rate' is no key that is known; the nearest is 'learning_rate'");
  refused("64", "\"64\"", "'batch_size' must be a whole number");
  refused("0.8", "1", "'optimizer.beta1' must be a number from 0 to below 1");
  refused("\"GRU\"", "\"CNN\"", "'net.class_name' must be GRU");
  refused("pairwise", "pointwise", "'loss.class_name' does not suit the task_mode");
  refused("\"dict_size\": 14522,", "", "'dict_size' is missing");
  refused("\\\\my", "\\test", "'train_file_path' has a control character");
  refused("\"dict_size\": 14522", R"("vocabulary": {"hash_size": 9, "min_count": 2})",
          "'vocabulary.hash_size' leaves no use");
}
