// Reading and writing JPEG and PNG, and reading WebP, TIFF and BMP where their libraries were found.
//
// The format of what is read follows from its content, never from its name. Every kind of pixel becomes 8-bit RGB,
// what is transparent lies on white, and the picture is turned upright as its EXIF orientation says. A missing,
// truncated, damaged or oversized file, or one in another format, is an IoError. Several threads may call these
// functions at once.
#pragma once
#include <sampan/core/begin_header.inc>

#include <cstddef>
#include <filesystem>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/image_files.hpp>
#include <sampan/vision/images/exif.hpp>
#include <sampan/vision/images/image_format.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <span>
#include <vector>

namespace sampan::vision {

/// An image file as upright RGB pixels.
///
/// The pixels are those of Pillow's `exif_transpose` and `convert("RGB")`, on white. But Pillow clips 16-bit grey and
/// obeys XMP's orientation; a CMYK or premultiplied TIFF and a 16-bit BMP can differ by 1; and a Lab TIFF has libtiff's
/// colours. A JPEG's inks are taken as inverted, as Adobe stores them. Colour profiles, gamma, a malformed orientation
/// and a fourth band that is not marked as alpha are ignored. Of several pictures, the first is read. One that must be
/// turned is briefly in memory twice.
///
/// Damage is refused even where libjpeg would only warn and make up pixels, and so is data left over after a scan.
/// Padding there is read: zeros, one repeated byte, text, or one stray byte (15 with restart markers, as webcams
/// write). So are bytes between segments or after the end, and a file with no end marker. JPEG has no checksum, so a
/// changed bit often goes unnoticed.
///
/// Also refused: a 12-bit JPEG; a run-length encoded BMP, or one with over 2 GiB of pixels; a WebP over 1 GiB; a TIFF
/// of floats, of 12 or 32 bits, or of bands that are not colours; and GIF, HEIC, AVIF, JPEG 2000, JPEG XL, DICOM,
/// OpenEXR and PPM.
Image read_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// Takes the bytes of a whole file.
Image decode_image(std::span<const std::byte> encoded, const ImageOptions& options = {});

/// Decodes nothing, so damage past the header goes unnoticed.
ImageInfo read_image_info(const std::filesystem::path& path, const ImageOptions& options = {});

/// Throws if read_image would. For a JPEG that takes half the time or less.
ImageInfo check_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// Options of write_image and encode_jpeg.
struct WriteImageOptions {
  int quality = 90;  ///< JPEG's, from 1 to 100; below 90, colour is kept at half the resolution
};

/// A grey view gives a grey file, and any other an RGB one; likewise in encode_png.
std::vector<std::byte> encode_jpeg(const ImageView& image, const WriteImageOptions& options = {});

/// The bytes of a PNG file.
std::vector<std::byte> encode_png(const ImageView& image);

/// The extension chooses the format: `.png`, or `.jpg`, `.jpeg`, `.jpe` or `.jfif`. No metadata is written. Missing
/// folders are created, and a file at `path` is replaced whole or not at all.
void write_image(const std::filesystem::path& path, const ImageView& image, const WriteImageOptions& options = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/image_io.ipp>
#endif

#include <sampan/core/end_header.inc>
