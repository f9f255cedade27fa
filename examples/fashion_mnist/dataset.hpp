// Finds, downloads and reads Fashion-MNIST, or any data set with its files and sizes.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <sampan/data/tensor_dataset.hpp>
#include <sampan/io/tables/idx.hpp>
#include <string>
#include <string_view>

#include "common/download.hpp"

namespace fashion_mnist {

inline constexpr sampan::Index classes = 10;
using ImagesShape = sampan::Shape<sampan::dyn, 28, 28>;
using Images = sampan::Tensor<ImagesShape, std::uint8_t>;
using Labels = sampan::Tensor<sampan::Shape<sampan::dyn>, std::int64_t>;
using Dataset = sampan::data::TensorDataset<Images, Labels>;

inline constexpr std::string_view debian_folder = "/usr/share/datasets/fashion-mnist";
inline constexpr std::string_view default_mirror = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com";

struct PublishedFile {
  std::string_view name;
  /// Both of the unpacked content.
  std::size_t size;
  std::string_view sha256;
};

inline constexpr std::array<PublishedFile, 4> published_files{{
    {"train-labels-idx1-ubyte.gz", 60'008, "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
    {"t10k-labels-idx1-ubyte.gz", 10'008, "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"},
    {"t10k-images-idx3-ubyte.gz", 7'840'016, "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"},
    {"train-images-idx3-ubyte.gz", 47'040'016, "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"},
}};

/// Debian's copy if it is installed and no mirror is named. Otherwise the cache, with what it lacks downloaded.
inline std::filesystem::path default_folder(std::string mirror) {
  const auto installed = [](const PublishedFile& file) {
    return exists(std::filesystem::path(debian_folder) / file.name);
  };
  if (mirror.empty() && std::all_of(published_files.begin(), published_files.end(), installed)) return debian_folder;
  if (mirror.empty()) mirror = default_mirror;
  if (!mirror.ends_with('/')) mirror += '/';
  std::filesystem::path folder = examples::cache_folder() / "fashion-mnist";
  for (const PublishedFile& file : published_files) {
    if (exists(folder / file.name)) continue;
    const std::string url = mirror + std::string(file.name);
    std::cout << "downloading " << url << std::endl;
    try {
      examples::download_gzip(url, folder / file.name, file.size, file.sha256);
    } catch (const sampan::IoError& error) {
      throw sampan::IoError(error.what() + std::string("; try another --mirror, or give --data_dir"));
    }
  }
  return folder;
}

/// Archivers leave "train-images-idx3-ubyte.gz" without its ending, with a dot before "idx3", or in a folder of its
/// own name.
inline std::filesystem::path find_file(const std::filesystem::path& folder, const std::string& stem,
                                       const std::string& kind) {
  const std::string usual = stem + '-' + kind;
  const std::string dotted = stem + '.' + kind;
  for (const std::filesystem::path& place : {folder, folder / usual}) {
    for (const std::string& name : {usual + ".gz", usual, dotted + ".gz", dotted}) {
      if (is_regular_file(place / name)) return place / name;
    }
  }
  if (!is_directory(folder)) throw sampan::IoError(folder.string() + ": there is no such folder");
  throw sampan::IoError(folder.string() + ": it has neither " + usual + ".gz nor " + usual);
}

/// `split` is "train" or "t10k".
inline Dataset read_split(const std::filesystem::path& folder, const std::string& split) {
  using std::to_string;
  const std::string images_path = find_file(folder, split + "-images", "idx3-ubyte");
  const std::string labels_path = find_file(folder, split + "-labels", "idx1-ubyte");
  const Images images = sampan::io::read_idx<ImagesShape>(images_path);
  const Labels labels = sampan::io::read_idx<Labels::ShapeType, Labels::ElementType>(labels_path);
  if (images.extent<0>() != labels.size()) {
    throw sampan::IoError(images_path + " has " + to_string(images.extent<0>()) + " images, but " + labels_path +
                          " has " + to_string(labels.size()) + " labels");
  }
  if (labels.size() == 0) throw sampan::IoError(images_path + ": it has no images");
  for (sampan::Index sample = 0; sample < labels.size(); ++sample) {
    if (const std::int64_t label = labels.at(sample); label < 0 || label >= classes) {
      throw sampan::IoError(labels_path + ": sample " + to_string(sample) + " has the label " + to_string(label) +
                            ", but labels go from 0 to " + to_string(classes - 1));
    }
  }
  return Dataset(images, labels);
}

/// Lets a resumed run notice other data of the same size.
inline std::string checksum_of(const Dataset& samples) {
  uLong checksum = 0;
  for (sampan::Index index = 0; index < samples.size(); ++index) {
    const auto [image, label] = samples[index];
    const auto label_byte = static_cast<Bytef>(label.item());
    checksum = ::crc32(::crc32(checksum, image.data(), static_cast<uInt>(image.size())), &label_byte, 1);
  }
  return std::to_string(checksum);
}

}  // namespace fashion_mnist
