// Running an SSD over a data set, for its metrics. Link sampan::vision.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/data/batch_sampler.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/models/ssd/ssd.hpp>
#include <sampan/vision/detection_dataset.hpp>
#include <vector>

namespace sampan::models {

/// Options of detect_all.
struct DetectAllOptions {
  Index batch_size = 32;
  int workers = 1;
  vision::NmsOptions nms{};
};

/// The detections of each image of `annotations`, in its pixels and clipped to it. It needs eval mode.
template <class Backbone, AnyDevice Device>
std::vector<std::vector<vision::Detection>> detect_all(const Ssd<Backbone, Device>& net,
                                                       const vision::Annotations& annotations,
                                                       const vision::InputFormat& format,
                                                       const DetectAllOptions& options = {}) {
  std::vector<std::vector<vision::Detection>> all;
  if (annotations.images.empty()) return all;
  const vision::DetectionDataset dataset(annotations, format);
  // With a seed of its own, so that evaluating does not move the program's random stream.
  data::DataLoader loader{dataset,
                          data::BatchSampler{data::InOrder{dataset.size()}, options.batch_size},
                          {.workers = options.workers, .seed = 0}};
  for (const auto& [images, boxes, labels] : loader) {
    for (const auto& found : net.detect(to_device(images, net.device()), options.nms)) {
      const vision::AnnotatedImage& image = annotations.images[all.size()];
      all.push_back(vision::in_pixels(found, image.width, image.height));
    }
  }
  return all;
}

}  // namespace sampan::models

#include <sampan/core/end_header.inc>
