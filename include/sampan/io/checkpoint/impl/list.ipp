// The bodies of io/checkpoint/list.hpp.
#pragma once

#include <sampan/io/checkpoint/list.hpp>

namespace sampan::detail::checkpoint {

inline constexpr std::string_view file_prefix = "step-";

inline constexpr std::string_view file_suffix = ".safetensors";

SAMPAN_BODY std::string file_name(std::int64_t step) {
  const std::string digits = text(step);
  return text(file_prefix, std::string(digits.size() < 9 ? 9 - digits.size() : 0, '0'), digits, file_suffix);
}

SAMPAN_BODY std::optional<std::int64_t> step_in(std::string_view name) {
  if (!name.starts_with(file_prefix) || !name.ends_with(file_suffix)) return std::nullopt;
  const std::optional<std::int64_t> step = parse_number<std::int64_t>(
      name.substr(file_prefix.size(), name.size() - file_prefix.size() - file_suffix.size()));
  return step && *step >= 0 && file_name(*step) == name ? step : std::nullopt;
}

SAMPAN_BODY std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (error) fail_call(display_name(folder), "list it", error.value());
  return paths;
}

SAMPAN_BODY io::CheckpointInfo info_of(const std::filesystem::path& path, std::int64_t step) {
  try {
    const io::SafetensorsReader reader(path);
    return {path, step, File(reader).score(), true};
  } catch (const IoError&) {
    return {path, step};
  }
}

}  // namespace sampan::detail::checkpoint

namespace sampan::io {

SAMPAN_BODY std::vector<CheckpointInfo> list_checkpoints(const std::filesystem::path& folder) {
  std::vector<CheckpointInfo> found;
  for (const std::filesystem::path& path : detail::checkpoint::entries_of(folder)) {
    const std::optional<std::int64_t> step = detail::checkpoint::step_in(detail::utf8_of(path.filename()));
    if (step) found.push_back(detail::checkpoint::info_of(path, *step));
  }
  std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.step < b.step; });
  return found;
}

}  // namespace sampan::io
