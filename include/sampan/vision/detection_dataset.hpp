// Annotated image files as a data set.
#pragma once
#include <sampan/core/begin_header.inc>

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
/// without objects is a sample without boxes. Copies share the annotations. Difficult and crowd objects are kept. A
/// file whose size is not the annotated one is an IoError. A large JPEG is decoded whole before it is shrunk, and
/// nothing is cached.
class DetectionDataset {
 public:
  /// A format that states no order of channels gets MobileNet-SSD's.
  DetectionDataset(Annotations annotations, const InputFormat& format, std::optional<Augmentation> augmentation = {});

  Index size() const { return static_cast<Index>(annotations_->images.size()); }
  const Annotations& annotations() const { return *annotations_; }
  const InputFormat& format() const { return format_; }

  DetectionSample operator[](Index index) const;

 private:
  void check_objects(const AnnotatedImage& image) const;

  std::shared_ptr<const Annotations> annotations_;
  InputFormat format_;
  std::optional<Augmentation> augmentation_;
};

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/detection_dataset.ipp>
#endif

#include <sampan/core/end_header.inc>
