// Telling a folder of splits, such as pets/{train,test}/{cats,dogs}, from a folder of classes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace sampan::detail {

/// Whether `word` is in `name` with no letter on either side, unless "set" or "data" follows it.
bool has_split_word(std::string_view name, std::string_view word);

/// In lower case, with "train", "val" and "test" for their other spellings.
std::string usual_split_name(std::string_view name);

/// Whether its usual name is one of those three or "trainval".
bool is_split_name(std::string_view name);

/// The usual name of the one split that is a word of `name`, as in "coco_train2017"; or else nothing.
std::string split_in_name(std::string_view name);

}  // namespace sampan::detail

namespace sampan::vision {

/// The folders of a data set's splits.
struct SplitFolders {
  std::filesystem::path training;
  std::optional<std::filesystem::path> validation{};
  std::optional<std::filesystem::path> test{};
};

/// Nothing unless `root` has a folder for training beside one for validation or testing, or only a `train`. Their names
/// are in any case, and alike but for the split's word: `train` and `valid`, `seg_train` and `seg_test`. If the
/// first has sub-folders, the word is enough: `train_images` and `test1`.
std::optional<SplitFolders> find_split_folders(const std::filesystem::path& root);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/split_folders.ipp>
#endif
