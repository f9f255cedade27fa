// The bodies of engine/problems/refusal.hpp.
#pragma once

#include <sampan/engine/problems/refusal.hpp>
#include <string>

namespace sampan::detail {

SAMPAN_BODY void Refusal::report(bool is_late) const {
  const std::string parameter = name != nullptr && *name != '\0' ? text("'", name, "'") : "the parameter";
  std::string cause;
  if ((findings & bad_gradient) != 0) cause = text("the gradient of ", parameter, " is not finite");
  if ((findings & bad_sums) != 0) cause = text("the squares in the update of ", parameter, " overflow or are NaN");
  std::string more;
  if ((findings & (nan_loss | infinite_loss)) != 0) {
    if (!cause.empty()) more = ", and " + cause;
    cause = (findings & nan_loss) != 0 ? "the loss is NaN" : "the loss is infinite";
  }
  if (cause.empty()) cause = "a loss or a gradient of another process is not finite";
  if (skipped > 0) more += text(", after ", skipped, " steps in a row that were skipped for such a reason");
  fail<NonFiniteError>("optimizer: ", cause, " at step ", updates + 1, more, ". ",
                       is_late ? "The GPU reports this late; no update has been made since" : "No update was made",
                       ", so steps() is still ", updates, ". Check the data and the rate",
                       skipped > 0 ? "" : "; to pass over such steps, add optim::SkipNonFinite{} to the optimizer");
}

}  // namespace sampan::detail
