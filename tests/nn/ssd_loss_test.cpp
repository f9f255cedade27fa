// The detection operations that run on a device.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <sampan/ops/slice.hpp>
#include <sampan/tensor/gradient_check.hpp>
#include <sampan/vision/detection_output.hpp>
#include <sampan/vision/ssd_loss.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/detection_cases.hpp"
#include "support/device.hpp"
#include "support/kernel_check.hpp"
#include "support/matching_trial.hpp"

#include "support/gpu_waits.hpp"

namespace sampan::test {
namespace {

template <class T = float>
using SsdRows = Tensor<Shape<dyn, dyn, dyn>, T, Device>;
using SsdCorners = Tensor<Shape<dyn, 4>, float, Device>;
using SsdBoxes = Ragged<Shape<4>, float, Device>;

template <class T = float>
struct SsdBatch {
  explicit SsdBatch(const std::string& name = "loss")
      : stored(detection_case(name)),
        locations(stored.tensor<SsdRows<T>>("locations").set_requires_grad()),
        scores(stored.tensor<SsdRows<T>>("scores").set_requires_grad()),
        priors(stored.tensor<SsdCorners>("priors")) {
    set_objects(stored.values("boxes"), stored.values<std::int64_t>("labels"),
                Lengths(stored.values<Index>("lengths")));
  }

  void set_objects(const std::vector<float>& corners, const std::vector<std::int64_t>& classes,
                   const Lengths& lengths) {
    boxes = {SsdCorners(corners), lengths};
    labels = {Tensor<Shape<dyn>, std::int64_t, Device>(classes), lengths};
  }
  auto loss(const vision::SsdLossOptions& options = {}) const {
    return vision::ssd_loss(locations, scores, priors, boxes, labels, options);
  }

  DetectionCase stored;
  SsdRows<T> locations;
  SsdRows<T> scores;
  SsdCorners priors;
  SsdBoxes boxes;
  RaggedIds<Device> labels;
};

template <class T>
void check_stored_ssd_loss(const std::string& name, double slack) {
  const SsdBatch<T> batch(name);
  const Loss<Compute<T>, Device> loss = batch.loss();
  loss.backward();
  CHECK(is_close(loss.item(), batch.stored.values("loss")[0], slack * tolerance<T>));
  CHECK(loss.weight().item() == batch.stored.values("positives")[0]);
  CHECK_CLOSE(batch.locations.grad().to_vector(), batch.stored.template values<T>("dlocations"), slack);
  CHECK_CLOSE(batch.scores.grad().to_vector(), batch.stored.template values<T>("dscores"), slack);
}

}  // namespace

TEST_CASE("the SSD loss and its gradients match PyTorch's") {
  for (const char* name : {"loss", "loss with few negatives"}) {
    CAPTURE(name);
    check_stored_ssd_loss<float>(name, 1);
    check_stored_ssd_loss<double>(name, 1e5);  // the answers are stored as floats
    check_stored_ssd_loss<bfloat16>(name, 1);
    check_stored_ssd_loss<float16>(name, 1);
  }
}

TEST_CASE("the SSD loss follows its options, in a case that can be traced by hand") {
  // The box is the first prior moved right by a tenth of its width, and its IoU with the second is 0.45.
  const SsdCorners priors{{0, 0, 0.5, 0.5}, {0.05F, 0, 0.55F, 0.225F}, {0.6F, 0.6F, 1, 1}};
  const SsdBoxes boxes(SsdCorners{{0.05F, 0, 0.55F, 0.5F}}, {1});
  const auto loss = [&](const vision::SsdLossOptions& options) {
    return vision::ssd_loss(SsdRows<>::zeros({1, 3, 4}), SsdRows<>::zeros({1, 3, 2}), priors, boxes,
                            RaggedIds<Device>{{1}}, options);
  };
  const double entropy = std::log(2.0);
  CHECK(loss({}).item() == Approx(3 * entropy + 0.5));
  CHECK(loss({.negative_ratio = 1.9}).item() == Approx(2 * entropy + 0.5));
  CHECK(loss({.location_weight = 4, .confidence_weight = 2}).item() == Approx(6 * entropy + 2));
  CHECK(loss({.variances = {.x = 0.025}}).item() == Approx(3 * entropy + 3.5));
  CHECK(loss({.overlap_threshold = 0.4}).weight().item() == 2);
}

TEST_CASE("the SSD loss's gradients agree with finite differences") {
  SsdBatch<double> batch("loss with few negatives");
  const vision::SsdLossOptions options{0.6, 0.5, 2, 3, {0.1, 0.2, 0.3, 0.4}};
  const GradientCheck check = check_gradients([&] { return batch.loss(options); }, batch.locations, batch.scores);
  INFO(check.message);
  CHECK(check.passed);
}

TEST_CASE("SSD losses of parts of a batch combine by their weights, and views are read through their strides") {
  const SsdBatch<> batch;
  double total = 0;
  for (Index image = 0; image < 3; ++image) {
    const Lengths lengths = batch.boxes.lengths().slice(image, image + 1);
    const Index first = batch.boxes.lengths().offsets()[image];
    const auto part =
        vision::ssd_loss(slice<0>(batch.locations, image, image + 1), slice<0>(batch.scores, image, image + 1),
                         batch.priors, {slice<0>(batch.boxes.values(), first, first + lengths.total()), lengths},
                         {slice<0>(batch.labels.values(), first, first + lengths.total()), lengths});
    total += part.item() * part.weight().item();
  }
  CHECK(total == Approx(batch.loss().item() * batch.loss().weight().item()));

  const auto with_priors = [&](const auto& arrange) {
    return vision::ssd_loss(arrange(slice<1>(batch.locations, 2, 20)), arrange(slice<1>(batch.scores, 2, 20)),
                            slice<0>(batch.priors, 2, 20), batch.boxes, batch.labels)
        .item();
  };
  CHECK(with_priors([](const auto& view) { return view; }) ==
        with_priors([](const auto& view) { return SsdRows<>(view.to_vector(), view.dims()); }));
}

TEST_CASE("a batch without objects, or with none that has an area, has an SSD loss of zero and no weight") {
  SsdBatch<> batch;
  SECTION("no objects") { batch.set_objects({}, {}, {0, 0, 0}); }
  SECTION("no area") { batch.set_objects({0.5, 0.5, 0.5, 0.5, 0.8F, 0.8F, 0.2F, 0.2F}, {1, 2}, {1, 0, 1}); }
  const auto loss = batch.loss();
  loss.backward();
  CHECK(loss.item() == 0);
  CHECK(loss.weight().item() == 0);
  CHECK_CLOSE(batch.locations.grad().to_vector(), std::vector<float>(batch.locations.size()), 0);
  CHECK_CLOSE(batch.scores.grad().to_vector(), std::vector<float>(batch.scores.size()), 0);
}

TEST_CASE("a NaN in any prediction makes the SSD loss NaN") {
  SsdBatch<> batch;
  for (SsdRows<>* predictions : {&batch.locations, &batch.scores}) {
    const SsdRows<> clean = *predictions;
    for (std::size_t at = 0; at < 360; at += 23) {
      CAPTURE(at);
      std::vector<float> values = clean.to_vector();
      values[at] = NAN;
      *predictions = SsdRows<>(values, clean.dims());
      CHECK(std::isnan(batch.loss().item()));
    }
    *predictions = SsdRows<>::full(NAN, clean.dims());
    const auto loss = batch.loss();
    loss.backward();
    CHECK(std::isnan(loss.item()));
    *predictions = clean;
  }
}

TEST_CASE("the SSD loss refuses bad labels, boxes, shapes and options") {
  SsdBatch<> batch;
  const auto refusal = [&](const vision::SsdLossOptions& options = {}) -> std::string {
    try {
      const auto loss = batch.loss(options);
      loss.backward();
      loss.item();
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  };
  CHECK_THAT(refusal({.overlap_threshold = 0}), ContainsSubstring("overlap_threshold"));
  CHECK_THAT(refusal({.negative_ratio = NAN}), ContainsSubstring("negative_ratio"));
  CHECK_THAT(refusal({.location_weight = -1}), ContainsSubstring("location_weight"));
  CHECK_THAT(refusal({.variances = {.height = 0}}), ContainsSubstring("variances"));
  for (const std::int64_t label : {-1, 0, 4}) {
    batch.set_objects({0, 0, 1, 1}, {label}, {0, 1, 0});
    CHECK_THAT(refusal(), StartsWith("ssd_loss") && ContainsSubstring("label"));
  }
  for (const float corner : {NAN, INFINITY}) {
    batch.set_objects({0, 0, corner, 1}, {1}, {0, 1, 0});
    CHECK_THAT(refusal(), StartsWith("ssd_loss") && ContainsSubstring("finite"));
  }
  batch.set_objects({0, 0, 1, 1}, {3}, {0, 1});
  CHECK_THAT(refusal(), ContainsSubstring("predictions for 3 images, boxes for 2"));
  batch.set_objects({0, 0, 1, 1}, {3}, {0, 1, 0});
  CHECK(refusal() == "accepted");
  batch.priors = slice<0>(batch.priors, 0, 7);
  CHECK_THAT(refusal(), ContainsSubstring("[..., 7, 4]"));
  batch.labels = {batch.labels.values(), {1, 0, 0}};
  CHECK_THAT(refusal(), ContainsSubstring("image 0 has 0 boxes but 1 labels"));
  batch.scores = slice<2>(batch.scores, 0, 1);
  CHECK_THAT(refusal(), ContainsSubstring("at least one other class"));
}

#if defined(SAMPAN_TEST_CUDA)
TEST_CASE("a steady SSD loss does not wait for the GPU") {
  const SsdBatch<> batch;
  for (int step = 0; step < 4; ++step) {
    batch.loss().backward();
    if (!host_waits()) SKIP_TEST("only the model of CUDA counts waits");
  }
  const auto before = host_waits();
  batch.loss().backward();
  CHECK(host_waits() == before);
}
#endif

TEST_CASE("priors are matched as by Paddle's bipartite_match") {
  for (const char* name : {"matching", "matching with ties", "matching more boxes than priors"}) {
    CAPTURE(name);
    const DetectionCase stored = detection_case(name);
    const auto priors = stored.tensor<SsdCorners>("priors");
    const auto corners = stored.tensor<SsdCorners>("boxes");
    const SsdBoxes boxes(corners, {corners.extent<0>()});
    CHECK_CLOSE(vision::match_priors(priors, boxes).to_vector(), stored.values<std::int64_t>("per_prediction"));
    CHECK_CLOSE(vision::match_priors(priors, boxes, {.per_prediction = false}).to_vector(),
                stored.values<std::int64_t>("bipartite"));
  }
}

TEST_CASE("match_priors and mine_hard_negatives agree with the reference kernels") {
  for (std::uint64_t seed = 0; seed < 42; ++seed) {
    CAPTURE(seed);
    const MatchingTrial trial(seed, static_cast<Index>(seed % 4), static_cast<Index>(seed * 5 % 83));
    const auto matches =
        vision::match_priors(SsdCorners(trial.priors), SsdBoxes(SsdCorners(trial.truths), Lengths(trial.lengths)),
                             {.overlap_threshold = trial.threshold});
    CHECK_CLOSE(matches.to_vector(), trial.matches);
    const Tensor<Shape<dyn, dyn>, float, Device> losses(trial.losses, matches.dims());
    const std::vector<bool> chosen = vision::mine_hard_negatives(losses, matches, trial.ratio).to_vector();
    CHECK_CLOSE(std::vector<std::uint8_t>(chosen.begin(), chosen.end()), trial.chosen);
  }
}

TEST_CASE("boxes are coded as by Paddle's box_coder, and both ways have gradients") {
  const DetectionCase stored = detection_case("coding");
  const vision::BoxVariances variances{0.1, 0.15, 0.2, 0.3};
  const auto priors = stored.tensor<SsdCorners>("priors");
  CHECK_CLOSE(vision::decode_boxes(stored.tensor<SsdRows<>>("codes"), priors, variances).to_vector(),
              stored.values("decoded"));
  auto against_each = SsdRows<>::zeros({3, 5, 4});
  against_each.assign(SsdRows<>(stored.values("boxes"), {3, 1, 4}));
  const auto codes = vision::encode_boxes(against_each, priors, variances);
  CHECK_CLOSE(codes.to_vector(), stored.values("encoded"));
  CHECK_CLOSE(vision::decode_boxes(codes, priors, variances).to_vector(), against_each.to_vector());
  CHECK_THROWS_WITH(vision::decode_boxes(SsdRows<>::zeros({1, 4, 4}), priors), ContainsSubstring("[..., 5, 4]"));

  auto x = stored.tensor<SsdRows<double>>("decoded");
  CHECK(check_gradients([&] { return vision::encode_boxes(x, priors, variances); }, x).passed);
  CHECK(check_gradients([&] { return vision::decode_boxes(x, priors, variances); }, x).passed);
}

TEST_CASE("detection_output matches Paddle's decoding, softmax and NMS") {
  const DetectionCase stored = detection_case("detection output");
  std::vector<float> rows;
  std::vector<Index> counts;
  for (const auto& image :
       vision::detection_output(stored.tensor<SsdRows<>>("locations"), stored.tensor<SsdRows<>>("scores"),
                                stored.tensor<SsdCorners>("priors"))) {
    counts.push_back(std::ssize(image));
    for (const auto& [box, label, score] : image) {
      for (const double value : {static_cast<double>(label), score, box.xmin, box.ymin, box.xmax, box.ymax})
        rows.push_back(static_cast<float>(value));
    }
  }
  CHECK_CLOSE(counts, stored.values<Index>("counts"));
  CHECK_CLOSE(rows, stored.values("rows"));
}

}  // namespace sampan::test
