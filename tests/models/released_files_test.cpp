// The numbers are those that release 0.1.0 computed from these files. Never write the files again.
#include <cstddef>
#include <cstdint>
#include <sampan/io.hpp>
#include <sampan/models/detector.hpp>
#include <vector>

#include "models/released_net.hpp"
#include "support/catch.hpp"
#include "support/test_data.hpp"

TEST_CASE("the release's weights file gives the release's outputs") {
  sampan::test::ReleasedNet net;
  sampan::io::load_weights(sampan::test::stored_file("models/cases/weights-v1.safetensors"), net);
  sampan::nn::eval(net);
  std::vector<float> pixels(18);
  for (int i = 0; i < 18; ++i) pixels[i] = static_cast<float>(i % 5 - 2);
  const std::vector<float> expected{-0.2149131F, 0.1378206F, -0.1092591F, 0.406653F,  0.105382F,
                                    0.4751912F,  -1.832401F, -3.154176F,  -0.1770851F};
  CHECK_THAT(net.outputs(sampan::Tensor<sampan::Shape<1, 3, 3, 2>>(pixels)),
             Catch::Matchers::Approx(expected).margin(1e-5));
}

TEST_CASE("the release's detector finds the release's boxes") {
  const auto detector =
      sampan::models::Detector<>::load(sampan::test::stored_file("models/cases/detector-v1.safetensors"));
  std::vector<std::uint8_t> pixels(64 * 48 * 3);
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<std::uint8_t>(i * i % 251);
  std::vector<double> numbers;
  for (const auto& found : detector.detect({pixels.data(), 64, 48}, {.score_threshold = 0.83})) {
    CHECK(found.name == "a \"disc\"");
    numbers.insert(numbers.end(), {found.score, found.box.xmin, found.box.ymin, found.box.xmax, found.box.ymax});
  }
  const std::vector<double> expected{0.9436395, 29.90709, 0,         38.11715, 21.01705,  //
                                     0.8812213, 4.022655, 0,         17.68576, 16.26411,  //
                                     0.8516578, 45.87991, 0.6571856, 59.94855, 15.17252};
  CHECK_THAT(numbers, Catch::Matchers::Approx(expected).margin(1e-3));
}
