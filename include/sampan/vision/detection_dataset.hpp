// Annotated image files as a data set.
#pragma once

#include <memory>
#include <optional>
#include <sampan/data/dataset.hpp>
#include <sampan/io/files/descriptor.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/datasets/detection_sample.hpp>
#include <sampan/vision/image_io.hpp>
#include <string>
#include <utility>

namespace sampan::vision {

/// Sample i is `annotations().images[i]`, read from its file when it is asked for. None is ever skipped: an image
/// without objects is a sample without boxes. Copies share the annotations.
class DetectionDataset {
 public:
  DetectionDataset(Annotations annotations, const InputFormat& format, std::optional<Augmentation> augmentation = {})
      : annotations_(std::make_shared<const Annotations>(std::move(annotations))),
        format_(format),
        augmentation_(std::move(augmentation)) {
    format_.validate();
    if (augmentation_) augmentation_->validate();
    for (const AnnotatedImage& image : annotations_->images) check_objects(image);
  }

  Index size() const { return static_cast<Index>(annotations_->images.size()); }
  const Annotations& annotations() const { return *annotations_; }
  const InputFormat& format() const { return format_; }

  DetectionSample operator[](Index index) const {
    detail::check_sample("DetectionDataset", index, size());
    const AnnotatedImage& annotated = annotations_->images[index];
    const Image image = read_image(annotated.path);
    if (image.size() != ImageSize{annotated.width, annotated.height}) {
      detail::fail<IoError>(detail::display_name(annotated.path), ": the image is ", image.width(), "x", image.height(),
                            ", but its boxes are for one of ", annotated.width, "x", annotated.height,
                            "; restore the image, or annotate it at its new size");
    }
    return make_detection_sample(image, annotated.objects, format_, augmentation_);
  }

 private:
  void check_objects(const AnnotatedImage& image) const {
    const std::string name = detail::display_name(image.path);
    const auto classes = static_cast<Index>(annotations_->classes.size());
    for (std::size_t place = 0; place < image.objects.size(); ++place) {
      detail::check_sample_object(name, image.objects[place], place);
      if (image.objects[place].label < classes) continue;
      detail::fail<ValueError>(name, ": object ", place, " has the label ", image.objects[place].label,
                               ", but the annotations name ", classes, " classes, the background included");
    }
  }

  std::shared_ptr<const Annotations> annotations_;
  InputFormat format_;
  std::optional<Augmentation> augmentation_;
};

}  // namespace sampan::vision
