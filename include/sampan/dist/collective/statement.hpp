// What each rank tells all the others before they do anything together.
#pragma once

#include <algorithm>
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
  std::vector<double> sums{};               ///< of a batch norm
  std::vector<std::uint8_t> has_written{};  ///< for each buffer

  // Of a step.

  Contribution contribution{0, 0, 0};
  double lr = 0;
  double lr_factor = 1;          ///< the schedule's
  std::vector<double> groups{};  ///< unless they are those of the job's last step
  std::uint8_t has_sent = 0;     ///< whether the buckets that it sent during backward hold its gradients
  std::vector<GradientKind> gradients{};
  std::vector<std::int64_t> rows{};  ///< for each gradient of that kind, a count and then so many, ascending

  std::string encoded() const {
    std::string bytes;
    const auto put = [&](const void* data, std::size_t size) {
      if (size > 0) bytes.append(static_cast<const char*>(data), size);
    };
    for_each_field(
        *this, [&](const auto& value) { put(&value, sizeof value); },
        [&]<class T>(const std::vector<T>& list) {
          const std::uint64_t count = list.size();
          put(&count, sizeof count);
          put(list.data(), count * sizeof(T));
        });
    return bytes;
  }

  static Statement decoded(std::string_view bytes) {
    const auto require = [&](std::uint64_t count, std::size_t size) {
      if (count > bytes.size() / size) report_garbled();
    };
    const auto take = [&](void* data, std::size_t size) {
      require(size, 1);
      if (size > 0) std::memcpy(data, bytes.data(), size);
      bytes.remove_prefix(size);
    };
    Statement statement;
    for_each_field(
        statement, [&](auto& value) { take(&value, sizeof value); },
        [&]<class T>(std::vector<T>& list) {
          std::uint64_t count = 0;
          take(&count, sizeof count);
          require(count, sizeof(T));
          list.resize(count);
          take(list.data(), count * sizeof(T));
        });
    if (!bytes.empty() || statement.intent > Intent::finish) report_garbled();
    return statement;
  }

  /// As in "rank 1 ...".
  std::string to_string() const {
    if (intent == Intent::step) return text("steps optimizer ", subject + 1, " of those attached");
    if (intent == Intent::attach) return "calls attach";
    return intent == Intent::finish ? "has finished" : "calls all_gather, barrier or sum";
  }

  [[noreturn]] static void report_garbled() {
    fail<JobError>("job: another rank's message makes no sense here; run one build of the program on all ranks");
  }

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
    on_list(self.gradients);
    on_list(self.rows);
  }
};

/// By rank.
using Statements = std::vector<Statement>;

/// The rank whose word counts where values cannot be averaged: the first with samples, or else the first with `intent`.
inline std::size_t leader_of(const Statements& all, Intent intent) {
  std::size_t leader = all.size();
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].intent != intent) continue;
    if (all[rank].contribution.samples > 0) return rank;
    leader = std::min(leader, rank);
  }
  return leader;
}

}  // namespace sampan::detail
