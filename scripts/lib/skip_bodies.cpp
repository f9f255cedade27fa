// A plugin for Clang and clang-tidy that skips the function bodies outside a run's own code, and so their
// instantiation too. Clang keeps those that it needs: constexpr ones, and those with a deduced return type.
#include <clang/AST/ASTConsumer.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

#include <memory>
#include <string>
#include <vector>

#include "own_code.hpp"

namespace {

class Skipper : public clang::ASTConsumer {
 public:
  bool shouldSkipFunctionBody(clang::Decl* function) override {
    return !own_.contains(function->getASTContext().getSourceManager(), function->getLocation());
  }

 private:
  OwnCode own_;
};

struct SkipBodies : clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler, llvm::StringRef) override {
    compiler.getFrontendOpts().SkipFunctionBodies = true;
    return std::make_unique<Skipper>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<SkipBodies> registration("skip-bodies", "Skips other code's function bodies");

}  // namespace
