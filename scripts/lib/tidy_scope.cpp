// A plugin that keeps clang-tidy's checks from walking through anything but a run's own code. That walk takes most of
// its time, and it discards what it finds elsewhere.
#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>
#include <clang/AST/ASTContext.h>

#include <vector>

#include "own_code.hpp"

namespace {

using clang::ast_matchers::MatchFinder;

class OwnCodeOnly : public clang::tidy::ClangTidyCheck {
 public:
  using ClangTidyCheck::ClangTidyCheck;

  void registerMatchers(MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::decl().bind("any"), this);
  }

  /// The walk meets the translation unit, then copies its scope, and then meets the first declaration of that.
  void check(const MatchFinder::MatchResult& result) override {
    clang::TranslationUnitDecl* const unit = result.Context->getTranslationUnitDecl();
    if (result.Nodes.getNodeAs<clang::Decl>("any") == unit) {
      std::vector<clang::Decl*> own;
      for (clang::Decl* const each : unit->decls()) {
        if (own_.contains(*result.SourceManager, each->getLocation())) own.push_back(each);
      }
      result.Context->setTraversalScope(own);
      is_narrowed_ = true;
    } else if (is_narrowed_) {
      // A check that follows a call into other code must still see all of it.
      result.Context->setTraversalScope({unit});
      is_narrowed_ = false;
    }
  }

 private:
  OwnCode own_;
  bool is_narrowed_ = false;
};

struct Module : clang::tidy::ClangTidyModule {
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<OwnCodeOnly>("sampan-own-code-only");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Module> registration("sampan", "Skips other code");

}  // namespace
