// What the two Clang plugins share.
#pragma once

#include <clang/Basic/SourceManager.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/Support/Regex.h>

#include <cstdlib>

/// The code that a run checks: the main file, and the files whose paths match the regular expression SAMPAN_OWN_CODE.
class OwnCode {
 public:
  bool contains(const clang::SourceManager& sources, clang::SourceLocation place) {
    if (place.isInvalid()) return true;
    place = sources.getExpansionLoc(place);
    const auto [known, is_new] = files_.try_emplace(sources.getFileID(place));
    if (is_new) known->second = sources.isInMainFile(place) || paths_.match(sources.getFilename(place));
    return known->second;
  }

 private:
  llvm::Regex paths_{std::getenv("SAMPAN_OWN_CODE")};
  llvm::DenseMap<clang::FileID, bool> files_;
};
