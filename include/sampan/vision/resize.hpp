// Resizing, cropping and mirroring an image.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/resampler.hpp>
#include <sampan/vision/images/resize_filter.hpp>

namespace sampan::vision {

/// Antialiased, as Pillow's Image.resize is. The aspect ratio is not kept. The filter works on the stored levels, not
/// in linear light, and the width is resized first and rounded to 8 bits. Photographs come within 2 levels of Pillow's;
/// noise can differ more where Pillow starts with the height. Instruction sets round differently, so machines too can
/// differ by a level or two.
Image resize(const ImageView& image, ImageSize size, ResizeFilter filter = ResizeFilter::lanczos);

/// Keeps the aspect ratio. The longer side is rounded down.
Image resize_shorter_side(const ImageView& image, Index side, ResizeFilter filter = ResizeFilter::lanczos);

/// `region` must lie within the image.
Image crop(const ImageView& image, const Region& region);

/// The middle of an image that is at least that large. Half a pixel is rounded to even, as in torchvision.
Image center_crop(const ImageView& image, ImageSize size);

/// Swaps left and right.
Image flip_horizontally(const ImageView& image);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/resize.ipp>
#endif

#include <sampan/core/end_header.inc>
