// A job whose ranks all hold the whole model, and agree in rounds on what to do next.
#pragma once

#include <algorithm>
#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <sampan/dist/collective/shared_optimizer.hpp>
#include <sampan/dist/job.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

/// In a round every rank states what it wants, and all draw the same conclusion: the earliest Intent is served, and
/// whoever wanted something else takes part as needed and states it again. So no rank waits for a step that another
/// will never make.
class SAMPAN_VISIBLE CollectiveJob : public dist::Job {
 public:
  /// Finishes. If an exception is unwinding, it makes the other ranks' calls throw instead.
  ~CollectiveJob() override {
    try {
      if (std::uncaught_exceptions() <= exceptions_before_) CollectiveJob::finish();
    } catch (...) {
      // The others, and the launcher, learn of it below.
    }
    communicator_->abandon();
    *self_ = nullptr;
  }

  Index rank() const override { return communicator_->rank(); }
  Index size() const override { return communicator_->size(); }

  Gathered all_gather(std::string_view bytes) override {
    Gathered result;
    report_bad_data();
    together([&] { result = gather_after(reach({.intent = Intent::gather}), bytes); });
    return result;
  }

  void finish() override {
    if (has_finished_) return;
    report_bad_data();
    together([&] {
      while (true) {
        const Statements all = reach({.intent = Intent::finish});
        if (first_served(all).intent != Intent::finish) {
          gather_after(all, {});
          continue;
        }
        buffers_.reconcile(*communicator_, all, 0);
        return communicator_->close();
      }
    });
    has_finished_ = true;
  }

 protected:
  CollectiveJob(std::unique_ptr<Communicator> communicator, Index bucket_bytes)
      : communicator_(std::move(communicator)), bucket_bytes_(bucket_bytes) {}

  /// For constructors, before they meet the other ranks.
  static void check_bucket_bytes(Index bytes) {
    if (bytes < 1) fail<ValueError>("job: bucket_bytes must be positive, but it is ", bytes);
  }

  void take_over(Attachment attachment) override {
    report_bad_data();
    Gathered signatures;
    together([&] { signatures = gather_after(reach({.intent = Intent::attach}), signature_of(attachment)); });
    for (std::size_t other = 1; other < signatures.size(); ++other) {
      const auto difference =
          first_difference(text("rank ", other), signatures[other].value_or(""), "rank 0", signatures[0].value_or(""));
      if (difference) fail<JobError>("attach: ", *difference);
    }
    together([&] {
      for (const StateEntry& entry : attachment.entries) {
        const Array staged = in_memory(communicator_->memory(), entry.array);
        communicator_->start_broadcast(staged, 0);
        communicator_->wait();
        if (!staged.shares_storage(entry.array)) entry.array.overwrite(staged);
        if (rank() != 0) entry.array.mark_changed();
        if (!entry.is_parameter) buffers_.add(entry.array);
      }
      optimizers_.emplace_back(*communicator_, attachment, bucket_bytes_);
      attachment.engine->exchange = std::make_shared<Link>(self_, std::ssize(optimizers_) - 1);
    });
  }

 private:
  /// An optimizer can outlive its job.
  struct Link final : Exchange {
    Link(std::shared_ptr<CollectiveJob*> owner, Index number) : handle(std::move(owner)), subject(number) {}

    void begin_backward(const Contribution& own) override { job_of(handle).begin_backward(subject, own); }
    void gradient_ready(const Leaf& leaf, const Array& gradient) override {
      job_of(handle).gradient_ready(subject, leaf, gradient);
    }
    void update(const void* /*program*/, const Contribution& own) override { job_of(handle).step(subject, own); }
    void abandon_step() noexcept override {
      if (*handle != nullptr) (*handle)->is_in_backward_ = false;
    }
    void set_averaged(bool averaged) override {
      if (*handle != nullptr) (*handle)->optimizer(subject).set_averaged(averaged);
    }

    std::shared_ptr<CollectiveJob*> handle;
    Index subject;
  };

  /// A backward pass that this rank has announced.
  struct Announced {
    Index subject;
    std::optional<bool> is_unanimous = std::nullopt;  ///< if so, every rank sends all its buckets, come what may
  };

  static CollectiveJob& job_of(const std::shared_ptr<CollectiveJob*>& handle) {
    if (*handle == nullptr) fail<JobError>("job: it has been destroyed; make it before the model and the optimizer");
    return **handle;
  }

  SharedOptimizer& optimizer(Index subject) { return optimizers_.at(static_cast<std::size_t>(subject)); }

  /// Outside `together`, so that it spoils only the call that it is reported by.
  void report_bad_data() const {
    if (failure_) return;
    for (const SharedOptimizer& each : optimizers_) each.report_bad_data();
  }

  /// After an exception in the midst of `body`, the ranks would no longer agree on what comes next.
  template <class Body>
  void together(const Body& body) {
    if (failure_) fail<JobError>("job: it has already failed: ", *failure_);
    if (has_finished_) fail<JobError>("job: this rank has called finish()");
    try {
      body();
    } catch (const std::exception& error) {
      failure_ = error.what();
      communicator_->abandon();
      throw;
    }
  }

  std::string signature_of(const Attachment& attachment) const {
    std::string lines = model_signature(attachment.entries) + attachment.policies;
    attachment.engine->parameters.for_each(
        [&](const Tracked& tracked) { lines += text("'", tracked.names.front(), "' in its optimizer\n"); });
    const auto updates = static_cast<Index>(attachment.engine->parameters.read_control().updates);
    return lines + text("made ", updates, " steps\nbuckets of ", bucket_bytes_, " bytes\n");
  }

  Statements heard() {
    Statements all;
    for (const std::string& bytes : communicator_->gathered()) all.push_back(Statement::decoded(bytes));
    return all;
  }

  static const Statement& first_served(const Statements& all) {
    return *std::ranges::min_element(all, {}, [](const Statement& each) {
      return std::pair(each.intent, each.intent == Intent::norm_backward ? -each.subject : each.subject);
    });
  }

  /// Holds rounds until one serves `own`, or is a gather that a finished rank must join. Steps are made on the way.
  Statements reach(Statement own) {
    end_announcement({});
    while (true) {
      own.has_written = buffers_.written();
      communicator_->start_gather(own.encoded());
      Statements all = heard();
      ++rounds_;
      const Statement& served = first_served(all);
      if (served.intent >= Intent::step) require_agreement(all, served);
      const bool is_own = served.intent == own.intent && served.subject == own.subject;
      if (is_own || served.intent > Intent::step) return all;
      if (served.intent == Intent::step) optimizer(served.subject).sit_out(all, buffers_);
    }
  }

  static void require_agreement(const Statements& all, const Statement& served) {
    for (const Statement& each : all) {
      const bool can_wait = (served.intent == Intent::step && each.intent != Intent::step) ||
                            (served.intent == Intent::gather && each.intent == Intent::finish);
      if (can_wait || (each.intent == served.intent && each.subject == served.subject)) continue;
      fail<JobError>("job: rank ", &served - all.data(), " ", served.to_string(), ", while rank ", &each - all.data(),
                     " ", each.to_string(), "; all ranks must make these calls in one order");
    }
  }

  /// Not part of the statement, which a waiting rank repeats at every step.
  Gathered gather_after(const Statements& all, std::string_view bytes) {
    communicator_->start_gather(std::string(bytes));
    Gathered result;
    for (std::string& each : communicator_->gathered()) {
      result.push_back(all[result.size()].intent == Intent::finish ? std::nullopt : std::optional(std::move(each)));
    }
    return result;
  }

  void begin_backward(Index subject, const Contribution& own) {
    together([&] {
      end_announcement({});
      is_in_backward_ = true;
      Buckets& buckets = optimizer(subject).buckets();
      // Batch norms hold rounds during backward, and a GPU that waits for a bucket could keep its rank from those.
      if (buckets.empty() || norms_ > 0) return;
      communicator_->wait();  // an abandoned step may have left the buckets in use
      buckets.begin(own);
      communicator_->start_gather(Statement{.intent = Intent::backward, .subject = subject}.encoded());
      announced_ = Announced{subject};
    });
  }

  void gradient_ready(Index subject, const Leaf& leaf, const Array& gradient) {
    together([&] {
      if (!announced_ || announced_->subject != subject) return;
      Buckets& buckets = optimizer(subject).buckets();
      const bool is_known = announced_->is_unanimous || communicator_->has_gathered();
      if (is_known && !is_unanimous(*announced_)) return;
      buckets.offer(leaf, gradient);
      if (!is_known) return;
      buckets.send_full();
      communicator_->progress();
    });
  }

  bool is_unanimous(Announced& announced) {
    if (!announced.is_unanimous) {
      announced.is_unanimous = std::ranges::all_of(heard(), [&](const Statement& each) {
        return each.intent == Intent::backward && each.subject == announced.subject;
      });
      ++rounds_;
    }
    return announced.is_unanimous.value_or(false);
  }

  /// Returns whether the buckets that are under way hold the leaves' gradients, weighted as `own`.
  bool end_announcement(const Contribution& own) {
    std::optional<Announced> announced = std::exchange(announced_, std::nullopt);
    return announced && is_unanimous(*announced) && optimizer(announced->subject).buckets().send_rest(own);
  }

  void step(Index subject, const Contribution& own) {
    report_bad_data();
    Statement statement = optimizer(subject).statement(subject, own);
    together([&] {
      // Without begin_backward, an announcement is that of an abandoned step.
      const bool is_announced = std::exchange(is_in_backward_, false);
      statement.has_sent = is_announced && end_announcement(own) ? 1 : 0;
      optimizer(subject).step(reach(std::move(statement)), buffers_);
    });
  }

  std::unique_ptr<Communicator> communicator_;
  Index bucket_bytes_;
  std::shared_ptr<CollectiveJob*> self_ = std::make_shared<CollectiveJob*>(this);
  int exceptions_before_ = std::uncaught_exceptions();
  std::deque<SharedOptimizer> optimizers_;
  SharedBuffers buffers_;
  std::optional<Announced> announced_;
  bool is_in_backward_ = false;
  std::int64_t rounds_ = 0;
  std::int64_t norms_ = 0;  ///< that are synchronised
  std::optional<std::string> failure_;
  bool has_finished_ = false;

  friend class NormChannel;
};

}  // namespace sampan::detail
