// Where a training run puts its models, without losing any other run's.
#pragma once
#include <sampan/core/begin_header.inc>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <sampan/io/files/atomic_file.hpp>
#include <sampan/io/files/file_lock.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::io {

/// Options of a RunOutput.
struct RunOutputOptions {
  /// For the trainers of a job that write only if its leader is lost. They take no lock until then.
  bool standby = false;
};

/// The file or the folder that a run writes to. It is locked while this lives, so a second run is refused. A file that
/// this run did not write is kept beside the new one, as `earlier-N`. Put it in the run's checkpoints, so that a
/// resumed run knows its own files. It knows them by their sizes and checksums.
class RunOutput {
 public:
  static constexpr std::string_view checkpoint_name = "output";
  /// A checkpoint without it loads too. The run then knows no file as its own.
  static constexpr bool checkpoint_may_lack = true;

  /// Writes a file at the path that it is given, as `save_weights` does.
  using Write = std::function<void(const std::filesystem::path&)>;

  /// Both create missing folders, and throw an IoError if the place cannot be written or another run is using it.
  static RunOutput file(const std::filesystem::path& path, const RunOutputOptions& options = {});
  static RunOutput folder(const std::filesystem::path& path, const RunOutputOptions& options = {});

  /// Makes a trial save beside `path` and removes it, so that what cannot be saved fails before the training.
  void check(const std::filesystem::path& path, const Write& write) const;

  /// Calls `write(path)`. `path` is the output's file, or any below its folder. Returns where the file that was there
  /// has been kept, if it was not this run's.
  std::optional<std::filesystem::path> save(const std::filesystem::path& path, const Write& write);

  /// Whether `path` holds what this run last saved there.
  bool owns(const std::filesystem::path& path) const;

  /// The files of the run that saved last in a folder. Empty if no RunOutput has saved there. It takes no lock. They
  /// are listed in the folder's hidden file `.sampan-latest-run`.
  static std::vector<std::filesystem::path> latest_files(const std::filesystem::path& folder);

  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  static constexpr const char* list_name = ".sampan-latest-run";

  RunOutput(const std::filesystem::path& path, bool is_folder, const RunOutputOptions& options);

  /// Returns false if another has the lock.
  bool try_lock();

  /// Within the output.
  std::string name_of(const std::filesystem::path& path) const;

  /// The size and the checksum. Empty unless it is a regular file.
  static std::string fingerprint_of(const std::filesystem::path& path);

  static std::filesystem::path keep_copy(const std::filesystem::path& path);
  void write_list();

  std::filesystem::path path_;
  bool is_folder_;
  detail::FileLock lock_;
  std::map<std::string, std::string> fingerprints_;  ///< of this run's files, by their names
  bool was_resumed_ = false;                         ///< since the last save
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/impl/run_output.ipp>
#endif

#include <sampan/core/end_header.inc>
