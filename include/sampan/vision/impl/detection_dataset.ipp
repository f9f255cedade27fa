// The bodies of vision/detection_dataset.hpp.
#pragma once

#include <sampan/vision/detection_dataset.hpp>

namespace sampan::vision {

SAMPAN_BODY DetectionDataset::DetectionDataset(Annotations annotations, const InputFormat& format,
                                               std::optional<Augmentation> augmentation)
    : annotations_(std::make_shared<const Annotations>(std::move(annotations))),
      format_(detail::with_detector_order(format)),
      augmentation_(std::move(augmentation)) {
  format_.validate();
  // The format is what a saved detector keeps, so a range that only the annotations had would be lost.
  if (const auto& range = annotations_->image_options.range; range && range != format_.pixel_range) {
    detail::fail<ValueError>("DetectionDataset: the annotations were read with the range ", range->black, " to ",
                             range->white, ", but the InputFormat has ", format_.pixel_range ? "another" : "none",
                             "; set its `pixel_range` to the same");
  }
  if (augmentation_) augmentation_->validate();
  for (const AnnotatedImage& image : annotations_->images) check_objects(image);
}

SAMPAN_BODY DetectionSample DetectionDataset::operator[](Index index) const {
  detail::check_sample("DetectionDataset", index, size());
  const AnnotatedImage& annotated = annotations_->images[index];
  ImageOptions options = annotations_->image_options;
  options.range = format_.pixel_range;
  const Image image = read_image(annotated.path, options);
  if (image.size() != ImageSize{annotated.width, annotated.height}) {
    detail::fail<IoError>(detail::display_name(annotated.path), ": the image is ", image.width(), "x", image.height(),
                          ", but its boxes are for one of ", annotated.width, "x", annotated.height,
                          "; restore the image, or annotate it at its new size");
  }
  return make_detection_sample(image, annotated.objects, format_, augmentation_);
}

SAMPAN_BODY void DetectionDataset::check_objects(const AnnotatedImage& image) const {
  const std::string name = detail::display_name(image.path);
  const auto classes = static_cast<Index>(annotations_->classes.size());
  for (std::size_t place = 0; place < image.objects.size(); ++place) {
    detail::check_sample_object(name, image.objects[place], place);
    if (image.objects[place].label < classes) continue;
    detail::fail<ValueError>(name, ": object ", place, " has the label ", image.objects[place].label,
                             ", but the annotations name ", classes, " classes, the background included");
  }
}

}  // namespace sampan::vision
