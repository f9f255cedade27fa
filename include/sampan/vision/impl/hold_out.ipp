// The bodies of vision/hold_out.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/vision/hold_out.hpp>

namespace sampan::vision {

SAMPAN_BODY AnnotationSplit hold_out(Annotations annotations, double fraction, std::uint64_t seed) {
  if (!detail::is_within(fraction, 0, 1) || fraction == 1) {
    detail::fail<ValueError>("hold_out: the fraction to hold out must be from 0 to below 1, but it is ", fraction);
  }
  const auto ticket = [&](const AnnotatedImage& image) {
    const std::filesystem::path path(image.path);
    std::uint64_t hash = 0;
    for (const char letter : path.filename().string()) {
      const detail::RandomBlock block = detail::philox(seed, hash, static_cast<unsigned char>(letter));
      hash = std::uint64_t{block.words[0]} << 32 | block.words[1];
    }
    return std::pair{hash, path};
  };
  // An image that is listed twice has one ticket, so it cannot be in both parts.
  std::set<std::pair<std::uint64_t, std::filesystem::path>> drawn;
  for (const AnnotatedImage& image : annotations.images) drawn.insert(ticket(image));
  const Index count = std::ssize(drawn);
  if (fraction > 0 && count < 2) {
    detail::fail<ValueError>("hold_out: needs at least 2 images to hold some out, but got ", count);
  }
  const Index held =
      fraction > 0 ? std::clamp<Index>(std::llround(fraction * static_cast<double>(count)), 1, count - 1) : 0;
  drawn.erase(std::next(drawn.begin(), held), drawn.end());

  std::vector<AnnotatedImage> images = std::exchange(annotations.images, {});
  AnnotationSplit split{std::move(annotations), {}};
  split.held_out.classes = split.training.classes;
  split.held_out.category_ids = split.training.category_ids;
  split.held_out.text_ids = split.training.text_ids;
  split.held_out.image_options = split.training.image_options;
  for (AnnotatedImage& image : images) {
    Annotations& part = drawn.contains(ticket(image)) ? split.held_out : split.training;
    part.images.push_back(std::move(image));
  }
  return split;
}

}  // namespace sampan::vision
