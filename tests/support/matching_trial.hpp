#pragma once

// A seeded batch for matching and mining, with the reference kernels' answers.
#include <cstdint>
#include <vector>
#include "reference/detection.hpp"

#include "support/kernel_check.hpp"

namespace sampan::test {

/// Corners on a lattice of `steps`, so that few steps give many ties. Some boxes have no area, or are inside out.
inline std::vector<float> lattice_boxes(Seeded& random, Index count, Index steps) {
  std::vector<float> corners;
  for (Index box = 0; box < count; ++box) {
    const Index x = random.integer(0, steps - 1);
    const Index y = random.integer(0, steps - 1);
    const Index least = random.integer(0, 9) == 0 ? -1 : 1;
    for (const Index corner : {x, y, x + random.integer(least, steps - x), y + random.integer(least, steps - y)})
      corners.push_back(static_cast<float>(corner) / static_cast<float>(steps));
  }
  return corners;
}

struct MatchingTrial {
  MatchingTrial(std::uint64_t seed, Index image_count, Index priors_an_image)
      : images(image_count), prior_count(priors_an_image) {
    Seeded random(seed);
    const Index steps = seed % 2 == 0 ? 3 : 50;
    threshold = seed % 3 == 0 ? 0.5F : 0.75F;
    ratio = static_cast<double>(seed % 7) / 2;
    for (Index image = 0; image < images; ++image) {
      lengths.push_back(random.integer(0, 7));
      offsets.push_back(offsets.back() + lengths.back());
    }
    priors = lattice_boxes(random, prior_count, steps);
    truths = lattice_boxes(random, offsets.back(), steps);
    losses = random.integers<float>(images * prior_count, -2, steps);
    for (float& loss : losses) {
      if (random.integer(0, 19) == 0) loss = random.integer(0, 1) == 0 ? NAN : loss * INFINITY;
    }
    matches = match(detail::Reference{});
    chosen = mine(detail::Reference{});
  }

  template <class HostDevice>
  std::vector<std::int64_t> match(HostDevice device) const {
    auto found = unwritten<std::int64_t>(images * prior_count);
    launch(device, detail::MatchPriors<float>{images, prior_count, offsets.back(), threshold, offsets.data(),
                                              truths.data(), priors.data(), found.data()});
    return found;
  }

  template <class HostDevice>
  std::vector<std::uint8_t> mine(HostDevice device) const {
    auto found = unwritten<std::uint8_t>(images * prior_count);
    launch(device,
           detail::MineNegatives<float>{images, prior_count, ratio, matches.data(), losses.data(), found.data()});
    return found;
  }

  Index images;
  Index prior_count;
  float threshold;
  double ratio;
  std::vector<Index> lengths;
  std::vector<Index> offsets{0};
  std::vector<float> priors;
  std::vector<float> truths;
  std::vector<float> losses;
  std::vector<std::int64_t> matches;
  std::vector<std::uint8_t> chosen;
};

}  // namespace sampan::test
