// The bodies of vision/coco_results.hpp.
#pragma once

#include <sampan/vision/coco_results.hpp>

namespace sampan::vision {

SAMPAN_BODY void write_coco_results(const std::filesystem::path& path, const Annotations& annotations,
                                    std::span<const std::vector<Detection>> detections) {
  if (detections.size() != annotations.images.size()) {
    detail::fail<ValueError>("write_coco_results: needs a list of detections for each of the ",
                             annotations.images.size(), " images, but got ", detections.size());
  }
  io::AtomicFile file(path);
  std::string pending = "[";
  const char* separator = "\n";
  for (std::size_t place = 0; place < detections.size(); ++place) {
    const AnnotatedImage& image = annotations.images[place];
    for (const Detection& detection : detections[place]) {
      detail::check_detection("write_coco_results", detection, annotations.category_ids.size());
      const std::int64_t category = annotations.category_ids[static_cast<std::size_t>(detection.label)];
      if (category == no_category) continue;
      const Box box = detection.box.clipped(static_cast<double>(image.width), static_cast<double>(image.height))
                          .scaled(1 / image.scale_x, 1 / image.scale_y);
      pending += detail::text(separator, R"({"image_id": )", detail::written_coco_id(image.id, annotations.text_ids),
                              R"(, "category_id": )", detail::written_coco_id(category, annotations.text_ids),
                              R"(, "bbox": [)", box.xmin, ", ", box.ymin, ", ", box.width(), ", ", box.height(),
                              R"(], "score": )", detection.score, "}");
      separator = ",\n";
    }
    file.write(std::as_bytes(std::span(pending)));
    pending.clear();
  }
  pending += "\n]\n";
  file.write(std::as_bytes(std::span(pending)));
  file.commit();
}

SAMPAN_BODY std::vector<std::vector<Detection>> read_coco_results(const std::filesystem::path& path,
                                                                  const Annotations& annotations) {
  std::map<std::int64_t, std::size_t> places;
  for (std::size_t place = 0; place < annotations.images.size(); ++place) places[annotations.images[place].id] = place;
  std::map<std::int64_t, Index> labels;
  for (std::size_t label = 1; label < annotations.category_ids.size(); ++label) {
    labels[annotations.category_ids[label]] = static_cast<Index>(label);
  }
  std::vector<std::vector<Detection>> detections(annotations.images.size());
  std::map<std::int64_t, std::string> texts = annotations.text_ids;
  detail::CocoIds ids(texts);
  const auto shown = [&](std::int64_t id) { return detail::printable(detail::written_coco_id(id, texts)); };
  detail::CocoRecordStream::read(path, detail::CocoRecordStream::Kind::results, [&](const detail::CocoRecord& record) {
    const std::int64_t image = ids.of(record, "image_id");
    const std::int64_t category = ids.of(record, "category_id");
    if (!places.contains(image)) record.refuse("the annotations have no image with the id ", shown(image));
    if (!labels.contains(category)) record.refuse("the annotations have no category with the id ", shown(category));
    const AnnotatedImage& annotated = annotations.images[places[image]];
    detections[places[image]].push_back(
        {record.box().scaled(annotated.scale_x, annotated.scale_y), labels[category], record.real("score")});
  });
  return detections;
}

}  // namespace sampan::vision
