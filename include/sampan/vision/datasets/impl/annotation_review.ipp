// The bodies of vision/datasets/annotation_review.hpp.
#pragma once

#include <cmath>
#include <sampan/core/exact_math.hpp>
#include <sampan/vision/datasets/annotation_review.hpp>

namespace sampan::detail {

SAMPAN_BODY void NotedCases::add(const std::filesystem::path& file) {
  if (count++ == 0) first = display_name(file);
}

SAMPAN_BODY void NotedCases::report(std::string_view what, std::vector<std::string>& notes) const {
  if (count > 0) notes.push_back(text(what, ": ", count, " (first: ", first, ")."));
}

SAMPAN_BODY AnnotationReview::AnnotationReview(vision::Annotations& annotations, bool skip_bad_files, bool check_images,
                                               const vision::ImageOptions& image)
    : annotations_(annotations), skips_(skip_bad_files), checks_(check_images) {
  annotations_.image_options = image;
}

SAMPAN_BODY void AnnotationReview::tolerate(std::string_view reason) {
  if (!skips_) fail<IoError>(reason, " (skip_bad_files would leave it out)");
  if (++faults_ <= most_reasons) annotations_.notes.push_back(text("Skipped: ", reason));
}

/// As far as rounding each side to whole pixels allows.
inline bool has_proportions_of(vision::ImageSize a, vision::ImageSize b) {
  const auto product = [](Index x, Index y) { return static_cast<double>(x) * static_cast<double>(y); };
  return std::abs(product(a.width, b.height) - product(a.height, b.width)) <=
         static_cast<double>(std::max({a.width, a.height, b.width, b.height}));
}

SAMPAN_BODY void AnnotationReview::measure(vision::AnnotatedImage& image, bool in_fractions) {
  for (vision::Object& object : image.objects) {
    vision::Box& box = object.box;
    if (!is_finite(box.width() + box.height())) {
      fail<IoError>(display_name(image.path), ": one of its boxes is too large to compute with");
    }
    if (box.xmin > box.xmax || box.ymin > box.ymax) reversed_.add(image.path);
    if (box.xmin > box.xmax) std::swap(box.xmin, box.xmax);
    if (box.ymin > box.ymax) std::swap(box.ymin, box.ymax);
  }
  const vision::ImageSize declared{image.width, image.height};
  const bool is_declared = image.width > 0 && image.height > 0;
  std::error_code ignored;
  if (!checks_ && is_declared && !std::filesystem::exists(image.path, ignored)) return;
  const vision::ImageOptions& options = annotations_.image_options;
  const vision::ImageInfo info =
      checks_ ? vision::check_image(image.path, options) : vision::read_image_info(image.path, options);
  const vision::ImageSize upright{info.width, info.height};
  const vision::ImageSize stored{info.stored_width, info.stored_height};
  image.width = info.width;
  image.height = info.height;
  if (in_fractions) {
    for (vision::Object& object : image.objects) {
      object.box = object.box.scaled(static_cast<double>(info.width), static_cast<double>(info.height));
    }
    if (is_turned(info)) assumed_upright_.add(image.path);
    return;
  }

  bool suits_upright = declared == upright;
  bool suits_stored = declared == stored;
  if (is_declared && !suits_upright && !suits_stored && !image.objects.empty()) {
    suits_upright = has_proportions_of(declared, upright);
    suits_stored = has_proportions_of(declared, stored);
    rescale(image, declared, suits_stored && !suits_upright ? stored : upright);
  }
  if (!is_turned(info)) return;
  if (!suits_upright && !suits_stored) {
    suits_upright = holds_boxes(image, info.width, info.height);
    suits_stored = holds_boxes(image, info.stored_width, info.stored_height);
  }
  if (suits_upright == suits_stored) {
    undecided_.emplace(image.id, info);
  } else if (suits_stored) {
    turn(image, info);
  } else {
    saw_upright_ = true;
  }
}

SAMPAN_BODY void AnnotationReview::finish(const std::filesystem::path& source) {
  // One tool labelled the set, so the images that show what it did speak for those that do not.
  const bool tool_ignores_exif = turned_.count > 0 && !saw_upright_;
  for (vision::AnnotatedImage& image : annotations_.images) {
    if (const auto open = undecided_.find(image.id); open != undecided_.end()) {
      tool_ignores_exif ? turn(image, open->second) : assumed_upright_.add(image.path);
    }
    tidy(image);
  }
  std::vector<std::string>& notes = annotations_.notes;
  if (annotations_.images.empty()) {
    fail<IoError>(display_name(source), ": it gives no image that can be used.", faults_ > 0 ? " " + notes.back() : "");
  }
  // Shrinking an image leaves boxes only below it and to its right. Cutting it into tiles leaves them on every side.
  if (boxes_before_origin_ * 10 < beyond_.count) {
    refuse_if_common(beyond_,
                     "lie outside their image, as if it had been resized; restore the images, or give the width and "
                     "height at which each was labelled. If the images were cropped, remove those boxes");
  }
  refuse_if_common(tiny_, "lie within the first pixel, as fractions of the image would; give them in pixels");
  if (annotations_.skipped_images > 0) notes.push_back(text("Images skipped: ", annotations_.skipped_images, "."));
  annotations_.dropped_boxes += empty_.count;
  reversed_.report("Boxes with their corners the other way round, which were put in order", notes);
  empty_.report("Boxes dropped for having no area within their image", notes);
  background_.report("Boxes left out because their class is the background", notes);
  tiny_.report("Boxes within the first pixel, which may be fractions of the image instead of pixels", notes);
  other_size_.report("Images of another size than their annotation gives, whose boxes were scaled to it", notes);
  turned_.report("Images labelled without their EXIF rotation, whose boxes were turned with them", notes);
  assumed_upright_.report("Images with an EXIF rotation that are assumed to have been labelled upright", notes);
}

SAMPAN_BODY bool AnnotationReview::holds_boxes(const vision::AnnotatedImage& image, Index width, Index height) {
  return std::ranges::all_of(image.objects, [&](const vision::Object& object) {
    return object.box.xmax <= static_cast<double>(width + 1) && object.box.ymax <= static_cast<double>(height + 1);
  });
}

SAMPAN_BODY void AnnotationReview::rescale(vision::AnnotatedImage& image, vision::ImageSize from,
                                           vision::ImageSize to) {
  const auto refuse = [&](const char* reason) {
    fail<IoError>(display_name(image.path), ": it is ", to.width, "x", to.height, ", but its annotation gives ",
                  from.width, "x", from.height, reason, "; restore the image, or correct the annotation's size");
  };
  if (!has_proportions_of(from, to)) refuse(", which has other proportions");
  if (holds_boxes(image, to.width, to.height) &&
      !holds_boxes(image, from.width + from.width / 10, from.height + from.height / 10)) {
    refuse(", which its boxes do not fit");
  }
  image.scale_x = static_cast<double>(to.width) / static_cast<double>(from.width);
  image.scale_y = static_cast<double>(to.height) / static_cast<double>(from.height);
  for (vision::Object& object : image.objects) {
    object.box = object.box.scaled(image.scale_x, image.scale_y);
    if (object.area) *object.area *= image.scale_x * image.scale_y;
  }
  other_size_.add(image.path);
}

SAMPAN_BODY void AnnotationReview::refuse_if_common(const NotedCases& cases, std::string_view what) const {
  if (cases.count < 5 || cases.count * 10 < boxes_) return;
  fail<IoError>(cases.first, " and others: ", cases.count, " of ", boxes_, " boxes ", what);
}

SAMPAN_BODY void AnnotationReview::turn(vision::AnnotatedImage& image, const vision::ImageInfo& info) {
  for (vision::Object& object : image.objects) {
    if (object.box.area() > 0) object.box = vision::upright_box(object.box, info);
  }
  turned_.add(image.path);
}

SAMPAN_BODY void AnnotationReview::tidy(vision::AnnotatedImage& image) {
  boxes_ += std::ssize(image.objects);
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  for (vision::Object& object : image.objects) {
    if (object.box.xmin >= width || object.box.ymin >= height) beyond_.add(image.path);
    if (object.box.xmax < 0 || object.box.ymax < 0) ++boxes_before_origin_;
    object.box = object.box.clipped(width, height);
    if (object.label == 0) {
      background_.add(image.path);
    } else if (object.box.area() == 0) {
      empty_.add(image.path);
    } else if (object.box.xmax <= 1 && object.box.ymax <= 1) {
      tiny_.add(image.path);
    }
  }
  std::erase_if(image.objects,
                [](const vision::Object& object) { return object.label == 0 || object.box.area() == 0; });
}

}  // namespace sampan::detail
