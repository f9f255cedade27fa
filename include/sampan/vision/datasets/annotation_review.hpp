// What every reader of annotations does once a format is parsed: it holds the boxes against the images themselves.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/image_io.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace sampan::detail {

/// How often something happened, and where first.
struct NotedCases {
  Index count = 0;
  std::string first;

  void add(const std::filesystem::path& file);
  void report(std::string_view what, std::vector<std::string>& notes) const;
};

class AnnotationReview {
 public:
  /// `annotations` must outlive the review.
  AnnotationReview(vision::Annotations& annotations, bool skip_bad_files, bool check_images,
                   const vision::ImageOptions& image);

  /// Throws, or under `skip_bad_files` notes the reason.
  void tolerate(std::string_view reason);

  /// The image comes with the size that its annotation declares, or zeros, and leaves with its own, and with
  /// boxes that are scaled to that and have their corners in order. Boxes `in_fractions` are those of the upright
  /// image. Throws IoError.
  void measure(vision::AnnotatedImage& image, bool in_fractions = false);

  /// Clips the boxes, drops those that are no object, and writes the notes. `source` is named if no image is left.
  void finish(const std::filesystem::path& source);

 private:
  static constexpr Index most_reasons = 10;

  static bool is_turned(const vision::ImageInfo& info) { return info.orientation != 1; }

  static bool holds_boxes(const vision::AnnotatedImage& image, Index width, Index height);
  void rescale(vision::AnnotatedImage& image, vision::ImageSize from, vision::ImageSize to);
  void turn(vision::AnnotatedImage& image, const vision::ImageInfo& info);
  void tidy(vision::AnnotatedImage& image);

  /// A few such boxes are slips of the hand. Many mean that all are wrong.
  void refuse_if_common(const NotedCases& cases, std::string_view what) const;

  vision::Annotations& annotations_;
  bool skips_;
  bool checks_;
  Index faults_ = 0;
  std::map<std::int64_t, vision::ImageInfo> undecided_;  ///< by id: half turns, mirrors and squares
  bool saw_upright_ = false;
  Index boxes_ = 0;
  Index boxes_before_origin_ = 0;  ///< wholly above or left of their image
  NotedCases reversed_;
  NotedCases empty_;
  NotedCases background_;
  NotedCases tiny_;
  NotedCases beyond_;  ///< wholly below or right of their image
  NotedCases other_size_;
  NotedCases turned_;
  NotedCases assumed_upright_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/annotation_review.ipp>
#endif
