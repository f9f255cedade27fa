// Checksummed downloads. A program that includes this links sampan_example_downloads.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sampan/io/files/atomic_file.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace examples {

/// Where Sampan's examples keep what they download.
inline std::filesystem::path cache_folder() {
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", "sampan"}, std::pair{"HOME", ".cache/sampan"}}) {
    const char* const base = std::getenv(variable);
    if (base != nullptr && *base == '/') return std::filesystem::path(base) / below;
  }
  throw sampan::IoError("there is no folder for downloads: set XDG_CACHE_HOME or HOME");
}

/// After a broken connection or the status 408, 429 or 5xx, it tries up to five times more. It waits 1, 2, 4, 8 and 8
/// seconds, or as long as the server asks, up to ten minutes. Throws an IoError.
std::string fetch(const std::string& url, std::size_t max_bytes);

void check_sha256(const std::string& url, std::string_view content, std::string_view sha256);

/// A file of a model on the Hugging Face Hub.
struct HubFile {
  std::string model;
  std::string revision;  ///< a commit, since a branch's files can change
  std::string name;
  std::size_t size;
  std::string_view sha256;
  std::string alternative;  ///< how to do without it, for the message of a download that fails
};

/// From the cache, or else downloaded into it.
std::filesystem::path hub_file(const HubFile& file);

/// Empty unless `packed` is whole gzip data that unpacks to `size` bytes.
inline std::optional<std::string> gunzip(std::string& packed, std::size_t size) {
  std::string content(size, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(content.data());
  stream.avail_out = static_cast<uInt>(size);
  constexpr int gzip_wrapper = 16;
  const bool whole = inflateInit2(&stream, gzip_wrapper + MAX_WBITS) == Z_OK &&
                     inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_in == 0 && stream.avail_out == 0;
  inflateEnd(&stream);
  return whole ? std::optional(std::move(content)) : std::nullopt;
}

/// Saves a file of `size` bytes at `path`, once it has proved right.
inline void download(const std::string& url, const std::filesystem::path& path, std::size_t size,
                     std::string_view sha256) {
  sampan::io::AtomicFile file(path);
  const std::string content = fetch(url, 2 * size);
  check_sha256(url, content, sha256);
  file.write(std::as_bytes(std::span(content)));
  file.commit();
}

/// Saves a gzip file at `path` once it has proved right. The size and the checksum are those of its unpacked content,
/// because mirrors pack the same content in different ways.
inline void download_gzip(const std::string& url, const std::filesystem::path& path, std::size_t size,
                          std::string_view sha256) {
  sampan::io::AtomicFile file(path);
  std::string packed = fetch(url, 2 * size + 4096);
  const std::optional<std::string> content = gunzip(packed, size);
  if (!content) throw sampan::IoError(url + ": what arrived is not a gzip file of " + std::to_string(size) + " bytes");
  check_sha256(url, *content, sha256);
  file.write(std::as_bytes(std::span(packed)));
  file.commit();
}

}  // namespace examples
