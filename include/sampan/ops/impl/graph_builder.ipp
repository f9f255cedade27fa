// The bodies of ops/graph_builder.hpp.
#pragma once

#include <sampan/ops/graph_builder.hpp>

namespace sampan::detail {

SAMPAN_BODY RunningRule::RunningRule(GraphStep& step)
    : outer_(std::exchange(GraphStep::current(), &step)),
      observer_(std::exchange(thread_context().observer, nullptr)) {}

SAMPAN_BODY RunningRule::~RunningRule() {
  GraphStep::current() = outer_;
  thread_context().observer = observer_;
}

}  // namespace sampan::detail
