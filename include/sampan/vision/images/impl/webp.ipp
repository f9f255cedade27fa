// The bodies of vision/images/webp.hpp.
#pragma once

#include <sampan/vision/images/codec_support.hpp>
#include <sampan/vision/images/webp.hpp>

#if defined(SAMPAN_WITH_WEBP)

#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>
#include <sampan/vision/images/exif.hpp>
#include <sampan/vision/images/samples.hpp>

namespace sampan::detail {

inline int webp_orientation(const WebPDemuxer& chunks) {
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(&chunks, "EXIF", 1, &exif) == 0) return 1;
  const int orientation = exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  WebPDemuxReleaseChunkIterator(&exif);
  return orientation;
}

SAMPAN_BODY vision::ImageInfo read_webp(const ByteSource& source, const vision::ImageOptions& options,
                                        vision::Image* stored) {
  constexpr std::size_t header_size = 64;
  constexpr Index largest_file = Index{1} << 30;  // libwebp needs all of it in memory
  const std::string head = source.read_text(0, header_size);
  const Index size = Index{unsigned_at(head, 4, 4, false)} + 8;
  if (size > static_cast<Index>(source.size())) refuse_cut_image(source, "WebP");
  if (size > largest_file) source.refuse("the WebP has ", size, " bytes, over the limit of 1 GiB; save a smaller one");
  int width = 0;
  int height = 0;
  if (WebPGetInfo(reinterpret_cast<const std::uint8_t*>(head.data()), head.size(), &width, &height) == 0) {
    refuse_damaged_image(source, "WebP", "its header is not valid");
  }
  check_claimed_image_size(source, width, height, options);

  const std::unique_ptr<std::uint8_t[]> file = allocate_samples(size);
  const WebPData data{file.get(), static_cast<std::size_t>(size)};
  source.read(0, file.get(), data.size);
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data), WebPDemuxDelete);
  if (chunks == nullptr || std::cmp_not_equal(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH), width) ||
      std::cmp_not_equal(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT), height)) {
    refuse_damaged_image(source, "WebP", "its chunks are not valid");
  }
  if (stored != nullptr) {
    // An animation's first frame may cover only part of the canvas; the rest is transparent.
    WebPIterator first{};
    const std::unique_ptr<WebPIterator, void (*)(WebPIterator*)> frame(&first, WebPDemuxReleaseIterator);
    if (WebPDemuxGetFrame(chunks.get(), 1, frame.get()) == 0) refuse_damaged_image(source, "WebP", "it has no frame");
    const Index stride = Index{4} * width;
    const std::unique_ptr<std::uint8_t[]> rgba = allocate_samples(stride * height);
    if (frame->width != width || frame->height != height) std::fill_n(rgba.get(), stride * height, 0);
    const Index corner = stride * frame->y_offset + Index{4} * frame->x_offset;
    if (WebPDecodeRGBAInto(frame->fragment.bytes, frame->fragment.size, rgba.get() + corner,
                           static_cast<std::size_t>(stride * height - corner), static_cast<int>(stride)) == nullptr) {
      refuse_damaged_image(source, "WebP", "its pixels cannot be decoded");
    }
    *stored = composite_on_white(rgba.get(), width, height);
  }
  return oriented_image_info(width, height, webp_orientation(*chunks));
}

}  // namespace sampan::detail

#else

namespace sampan::detail {

SAMPAN_BODY vision::ImageInfo read_webp(const ByteSource& source, const vision::ImageOptions& /*options*/,
                                        vision::Image* /*stored*/) {
  refuse_without_library(source, "WebP", "libwebp", "libwebp-dev");
}

}  // namespace sampan::detail

#endif
