// The bodies of vision/nms.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/vision/nms.hpp>
#include <span>

namespace sampan::detail {

SAMPAN_BODY void check_nms_options(const char* operation, const vision::NmsOptions& options) {
  if (functor::is_not_a_number(options.score_threshold))
    fail<ValueError>(operation, ": score_threshold must be a number, but it is NaN");
  if (!is_within(options.nms_threshold, 0, 1))
    fail<ValueError>(operation, ": nms_threshold must be from 0 to 1, but it is ", options.nms_threshold);
  if (options.nms_top_k < -1 || options.keep_top_k < -1) {
    fail<ValueError>(operation, ": nms_top_k and keep_top_k must be counts, or -1 for no limit, but they are ",
                     options.nms_top_k, " and ", options.keep_top_k);
  }
}

SAMPAN_BODY void check_threshold_suits(const Array& scores, double threshold) {
  if (threshold <= 1) return;
  const std::span values(scores.data<float>(), static_cast<std::size_t>(scores.size()));
  if (std::ranges::all_of(values, [](float score) { return score >= 0 && score <= 1; }) &&
      std::ranges::any_of(values, [](float score) { return score > 0 && score < 1; })) {
    check_score_threshold("multiclass_nms", "score_threshold", threshold);
  }
}

/// Each class's best `nms_top_k` finite boxes above the score threshold, in no order.
inline std::vector<NmsCandidate> nms_candidates(const NmsInput& in, const vision::NmsOptions& options) {
  const auto threshold = static_cast<float>(options.score_threshold);
  std::vector<NmsCandidate> all;
  for (Index label = in.first_class; label < in.classes; ++label) {
    const Index start = std::ssize(all);
    for (Index box = 0; box < in.count; ++box) {
      const float score = in.scores[box * in.classes + label];
      if (score > threshold && functor::count_non_finite_corners(in.boxes + box * 4) == 0)
        all.push_back({score, label, box});
    }
    if (options.nms_top_k < 0 || std::ssize(all) - start <= options.nms_top_k) continue;
    const auto end = all.begin() + start + options.nms_top_k;
    std::nth_element(all.begin() + start, end, all.end(), [](const auto& a, const auto& b) { return b < a; });
    all.erase(end, all.end());
  }
  return all;
}

SAMPAN_BODY std::vector<std::vector<NmsCandidate>> nms_survivors(const NmsInput& in,
                                                                 const vision::NmsOptions& options) {
  const auto threshold = static_cast<float>(options.nms_threshold);
  std::vector<NmsCandidate> waiting = nms_candidates(in, options);
  std::make_heap(waiting.begin(), waiting.end());
  std::vector<std::vector<NmsCandidate>> kept(static_cast<std::size_t>(in.classes));
  for (Index total = 0; total != options.keep_top_k && !waiting.empty(); waiting.pop_back()) {
    std::pop_heap(waiting.begin(), waiting.end());
    const NmsCandidate& next = waiting.back();
    std::vector<NmsCandidate>& rivals = kept[next.label];
    const auto hides_it = [&](const NmsCandidate& rival) {
      return functor::box_overlap(in.boxes + rival.box * 4, in.boxes + next.box * 4) > threshold;
    };
    if (std::any_of(rivals.begin(), rivals.end(), hides_it)) continue;
    rivals.push_back(next);
    ++total;
  }
  return kept;
}

SAMPAN_BODY std::vector<std::vector<vision::Detection>> suppressed_detections(const Array& boxes, const Array& scores,
                                                                              const vision::NmsOptions& options) {
  const Index count = scores.dims()[1];
  const Index classes = scores.dims()[2];
  std::vector<std::vector<vision::Detection>> images(static_cast<std::size_t>(scores.dims()[0]));
  for (Index image = 0; image < std::ssize(images); ++image) {
    const NmsInput in{count, classes, 1, boxes.data<float>() + image * count * 4,
                      scores.data<float>() + image * count * classes};
    for (const std::vector<NmsCandidate>& of_class : nms_survivors(in, options)) {
      for (const NmsCandidate& kept : of_class) {
        const float* const box = in.boxes + kept.box * 4;
        images[image].push_back({{box[0], box[1], box[2], box[3]}, kept.label, kept.score});
      }
    }
  }
  return images;
}

}  // namespace sampan::detail
