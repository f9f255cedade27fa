// Training, and loading a saved model for eval and infer, on any device.
#include <filesystem>
#include <optional>
#include <sampan/models/detect_all.hpp>
#include <sampan/models/detector.hpp>
#include <vector>

#include "common/job_device.hpp"
#include "mobilenet_ssd/backend.hpp"
#include "mobilenet_ssd/training.hpp"

namespace ssd {
namespace {

template <class Device>
void train(const Flags& flags, const Plan& plan, examples::Team& team) {
  const std::vector<Device> devices = examples::replica_devices(
      flags, {.gpus = flags.parallel ? std::nullopt : std::optional(1), .follows_cpu_num = flags.parallel});
  const examples::DeviceScope scope(devices.front());
  Training<Device>(flags, plan, team, devices).run();
}

template <class Device>
Model load_model(const Flags& flags, const std::filesystem::path& path) {
  auto detector = models::Detector<Device>::load(path);
  models::DetectorSettings settings = detector.settings();
  settings.input = with_flags(settings.input, flags);
  if (settings != detector.settings()) detector = {detector.network(), settings};

  const auto detect = [=](const std::vector<vision::Image>& images) {
    const models::DetectOptions options{.score_threshold = flags.confs_threshold,
                                        .nms_threshold = flags.suppression(),
                                        .batch_size = std::ssize(images)};
    std::vector<Model::Found> all;
    for (const auto& found : detector.detect(images, options)) all.emplace_back(found.begin(), found.end());
    return all;
  };
  const models::DetectAllOptions options{
      flags.batch_size.value_or(32), flags.workers, {.nms_threshold = flags.suppression()}};
  const auto detect_all = [=](const vision::Annotations& images) {
    return models::detect_all(detector.network(), images, detector.settings().input, options);
  };
  return {settings, detect, detect_all};
}

[[maybe_unused]] const bool added =
    examples::add_backend(backends, {train<examples::Device>, load_model<examples::Device>, examples::nccl_job});

}  // namespace
}  // namespace ssd
