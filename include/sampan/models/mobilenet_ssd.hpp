// MobileNet-SSD: SSD on the last two stages of MobileNet-v1.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/models/ssd/mobilenet.hpp>
#include <sampan/models/ssd/ssd.hpp>

namespace sampan::models {

/// SSD on MobileNet-v1.
template <AnyDevice Device = Cpu, Floating P = float>
using MobileNetSsd = Ssd<MobileNetV1<Device, P>, Device, P>;

/// The usual network; `classes` counts the background. For other priors, make an Ssd yourself.
template <AnyDevice Device = Cpu, Floating P = float>
MobileNetSsd<Device, P> mobilenet_ssd(Index classes, double width = 1) {
  return MobileNetSsd<Device, P>(MobileNetV1<Device, P>({.width = width}),
                                 {.classes = classes, .extras = ssd_extras(width)});
}

}  // namespace sampan::models

#include <sampan/core/end_header.inc>
