// What each rank tells all the others before they do anything together.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <sampan/dist/job_error.hpp>
#include <sampan/optim/exchange.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail {

enum class Intent : std::uint8_t { norm_forward, norm_backward, backward, step, attach, gather, finish };

/// In rising order: what the job does with a parameter is the most that any rank has for it.
enum class GradientKind : std::uint8_t { none, rows, dense };

struct Statement {
  Intent intent = Intent::gather;
  std::int64_t subject = 0;                 ///< which optimizer, or which call of a batch norm
  std::vector<double> sums{};               ///< of a batch norm, or of written parameters
  std::vector<std::uint8_t> has_written{};  ///< for each buffer
  /// Since their last update: the number of an optimizer, and a position in it.
  std::vector<std::array<std::int64_t, 2>> written_parameters{};

  // Of a step.

  Contribution contribution{0, 0, 0};
  double lr = 0;
  double lr_factor = 1;          ///< the schedule's
  std::vector<double> groups{};  ///< unless they are those of the job's last step
  std::uint8_t has_sent = 0;     ///< whether the buckets that it sent during backward hold its gradients
  std::vector<GradientKind> gradients{};
  std::vector<std::int64_t> rows{};  ///< for each gradient of that kind, a count and then so many, ascending

  std::string encoded() const;
  static Statement decoded(std::string_view bytes);

  /// As in "rank 1 ...".
  std::string to_string() const;

  [[noreturn]] static void report_garbled();

 private:
  static void for_each_field(auto& self, const auto& on_value, const auto& on_list) {
    on_value(self.intent);
    on_value(self.subject);
    on_value(self.contribution);
    on_value(self.lr);
    on_value(self.lr_factor);
    on_value(self.has_sent);
    on_list(self.sums);
    on_list(self.groups);
    on_list(self.has_written);
    on_list(self.written_parameters);
    on_list(self.gradients);
    on_list(self.rows);
  }
};

/// By rank.
using Statements = std::vector<Statement>;

/// The rank whose word counts where values cannot be averaged: the first with samples, or else the first with `intent`.
std::size_t leader_of(const Statements& all, Intent intent);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/statement.ipp>
#endif
