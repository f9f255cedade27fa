// Images, their annotations and augmentation, and detection's operations and metrics. Link sampan::vision.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/vision/augment.hpp>
#include <sampan/vision/average_precision.hpp>
#include <sampan/vision/box_coding.hpp>
#include <sampan/vision/coco.hpp>
#include <sampan/vision/coco_evaluator.hpp>
#include <sampan/vision/coco_results.hpp>
#include <sampan/vision/datasets/class_list.hpp>
#include <sampan/vision/datasets/image_set.hpp>
#include <sampan/vision/datasets/splits.hpp>
#include <sampan/vision/detection_dataset.hpp>
#include <sampan/vision/detection_output.hpp>
#include <sampan/vision/draw.hpp>
#include <sampan/vision/fit_priors.hpp>
#include <sampan/vision/generated_scenes.hpp>
#include <sampan/vision/hold_out.hpp>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/image_folder.hpp>
#include <sampan/vision/image_io.hpp>
#include <sampan/vision/images/pictures.hpp>
#include <sampan/vision/matching.hpp>
#include <sampan/vision/resize.hpp>
#include <sampan/vision/ssd_loss.hpp>
#include <sampan/vision/voc.hpp>

#include <sampan/core/end_header.inc>
