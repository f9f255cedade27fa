// DataLoader: a data set or a stream and a sampler, as a range of batches.
#pragma once
#include <sampan/core/begin_header.inc>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <sampan/data/batch_sampler.hpp>
#include <sampan/data/indexed_source.hpp>
#include <sampan/data/loader_extras.hpp>
#include <sampan/data/prefetcher.hpp>
#include <sampan/data/samplers.hpp>
#include <sampan/data/stream_source.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <sampan/tensor/state_origin.hpp>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::detail {

template <class Data, class Sampler>
struct SourceFor {
  using Type = IndexedSource<Data>;
};
template <class Data>
struct SourceFor<Data, data::StreamSampler> {
  using Type = StreamSource<Data>;
};

}  // namespace sampan::detail

namespace sampan::data {

/// A batch sampler for a data set, or a StreamSampler for a stream.
template <class Sampler, class Data>
concept SamplerFor =
    (Dataset<Data> && AnyBatchSampler<Sampler>) || (Stream<Data> && std::same_as<Sampler, StreamSampler>);

/// Options of a DataLoader.
struct LoaderOptions {
  /// Threads that make batches ahead of the loop. With none, the loop makes each itself. The batches are the same.
  int workers = 0;
  /// How many batches each worker may be ahead.
  int prefetch = 2;
  /// For the sampler and for random operations in the data set. By default it is drawn, and so follows manual_seed.
  std::optional<std::uint64_t> seed = std::nullopt;
  /// Whether a resume must find the samples that were saved with. Turn it off for data that is meant to change.
  bool check_data = true;
};

/// Everything needed to continue a loader.
struct LoaderState {
  std::uint64_t seed = 0;
  Index epoch = 0;
  Index batch = 0;               ///< how many of the epoch's batches have been handed out; prefetched ones do not count
  std::uint64_t shard_seed = 0;  ///< of the order that ranks share, if the sampler has a Shard

  friend bool operator==(const LoaderState&, const LoaderState&) = default;
};

/// A loop over it runs to the end of the current epoch. After a loop that was left early, the next one needs
/// rewind() or continue_epoch(). `Data` is a reference if the data set was given as an lvalue.
///
/// Batches come in order, and do not depend on the workers. That includes Sampan's random operations in the data set
/// and the extras, which are keyed by the seed, the epoch, the sample and its place in the epoch.
///
/// An exception from `operator[]` reaches the loop when that batch is due, as a SampleError. An OutOfMemory keeps its
/// type, and one from `gather`, an extra or a stream's reader arrives unchanged. The failed batch is not consumed, so
/// continue_epoch() tries it again. There is no timeout: if `operator[]` never returns, neither does the loop.
template <class Data, SamplerFor<Data> Sampler, LoaderExtra... Extras>
class DataLoader {
  using Source = typename detail::SourceFor<Data, Sampler>::Type;
  using Plan = typename Source::Plan;
  using Stages = detail::LoaderStages<Extras...>;
  using HostBatch =
      decltype(std::declval<Source&>().make(std::declval<const Plan&>(), 0, std::declval<const Stages&>()));
  class Loop;

 public:
  using BatchType = decltype(std::declval<const HostBatch&>().on(std::declval<const Stages&>().device));

  /// Owns the workers of one loop, which stop when it is destroyed. It must not outlive the loader, or see it moved.
  class iterator {
   public:
    using value_type = BatchType;
    using difference_type = std::ptrdiff_t;

    BatchType& operator*() const { return loop_->current(); }
    BatchType* operator->() const { return &loop_->current(); }
    iterator& operator++() {
      loop_->advance();
      return *this;
    }
    void operator++(int) { loop_->advance(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return loop_->done(); }

   private:
    explicit iterator(DataLoader& loader) : loop_(std::make_unique<Loop>(loader)) {}

    std::unique_ptr<Loop> loop_;

    friend DataLoader;
  };

  /// The extras, in any order: the device on which batches arrive, a Collate and a PostProcess.
  DataLoader(Data dataset, Sampler sampler, const LoaderOptions& options = {}, Extras... extras)
      : options_(checked(options)),
        stages_(extras...),
        source_(std::forward<Data>(dataset), stages_, options.check_data),
        sampler_(std::move(sampler)),
        state_{.seed = options.seed ? *options.seed : detail::random_word(detail::next_random_call())},
        plan_(sampler_, {state_.seed, 0}, {options.seed.value_or(random_state().seed), detail::ShardSeed::Kind::own},
              dataset_size()) {
    stand_at(state_);
  }
  DataLoader(DataLoader&&) = default;             // NOLINT(performance-noexcept-move-constructor): as its members
  DataLoader& operator=(DataLoader&&) = default;  // NOLINT(performance-noexcept-move-constructor)

  iterator begin() {
    require_idle("begin");
    if (was_left_) {
      detail::fail<ValueError>("DataLoader: the last loop ended after ", state_.batch, " of the epoch's ", size(),
                               " batches; call `loader.rewind();` to start the epoch again, or ",
                               "`loader.continue_epoch();` to go on with the rest");
    }
    plan_for(state_);
    return iterator(*this);
  }
  std::default_sentinel_t end() const { return {}; }

  /// The number of batches in a whole epoch.
  Index size() const { return plan_.size(); }
  /// The number of epochs that are complete, which is also the number of the one under way.
  Index epoch() const { return state_.epoch; }
  const std::remove_reference_t<Data>& dataset() const { return source_.data; }
  const Sampler& sampler() const { return sampler_; }

  /// Inside a loop, the batch in hand counts as consumed.
  LoaderState state() const { return state_.batch < size() ? state_ : start_of(state_.epoch + 1); }

  void set_state(const LoaderState& state) {
    require_idle("set_state");
    detail::checked_count("DataLoader: the state's epoch", state.epoch, 0);
    detail::checked_count("DataLoader: the state's batch", state.batch, 0);
    plan_for(state);
    stand_at(state);
  }

  /// Goes back to the first batch of the current epoch.
  void rewind() { set_state(start_of(state_.epoch)); }

  /// Lets the next loop go on with the first batch that the last one did not get. `*loader.continue_epoch().begin()`
  /// is thus always the next batch.
  DataLoader& continue_epoch() {
    require_idle("continue_epoch");
    was_left_ = false;
    return *this;
  }

  /// Calls `use(batch)` for the whole of the current epoch, and leaves the loader as it was.
  template <std::invocable<const BatchType&> Use>
  void for_whole_epoch(const Use& use) {
    const auto go_back = [this, position = state_, was_left = was_left_] {
      set_state(position);
      was_left_ = was_left;
    };
    rewind();
    try {
      for (const BatchType& batch : *this) use(batch);
    } catch (...) {
      go_back();
      throw;
    }
    go_back();
  }

  static constexpr std::string_view checkpoint_name = "loader";

  /// Saves state(), and enough to notice other data or another sampler. A Stateful sampler is saved too.
  ///
  /// The first save and each load take a digest of up to 16,384 samples or 16 MiB, spread over the data set. There is
  /// none for a PoissonSampler, since it would tell of private samples, or for a Stateful data set, which checks its
  /// own state. Samples that a generator of your own changes at each reading are not compared, but the digest's
  /// readings advance that generator, unless `check_data` is off.
  void save_state(StateWriter& writer) const {
    const LoaderState position = state();
    writer.integer("seed", static_cast<std::int64_t>(position.seed));
    writer.integer("epoch", position.epoch);
    writer.integer("batch", position.batch);
    writer.integer("samples", plan_.dataset_size());
    writer.integer("batch_size", batch_size());
    writer.integer("order_seed", static_cast<std::int64_t>(plan_.shard_seed().value_or(position.seed)));
    if (checks_data()) {
      if (!digest_) digest_ = source_.digest(stages_);
      if (digest_) digest_->save(writer);
    }
    if constexpr (Stateful<Sampler>) {
      writer.part("sampler", sampler_);
    } else {
      writer.integer("order", order_of(position, plan_.dataset_size()));
    }
  }

  void load_state(StateReader& reader) {
    require_idle("load_state");
    const detail::StateOrigin origin = detail::StateOrigin::of(reader);
    const auto seed = static_cast<std::uint64_t>(reader.integer("seed"));
    // Before files had it, a Shard without a seed always took 0.
    const bool has_order_seed = reader.has("order_seed");
    const auto order_seed = static_cast<std::uint64_t>(has_order_seed ? reader.integer("order_seed") : 0);
    const LoaderState position{origin.is_borrowed ? state_.seed : seed, reader.integer("epoch"),
                               reader.integer("batch"), order_seed};
    if (const Index saved = reader.integer("samples"); saved != dataset_size()) {
      refuse_state("it was saved with a data set of ", saved, " samples, but this one has ", dataset_size());
    }
    const Index saved_batch_size = reader.integer("batch_size");
    if (position.epoch < 0 || position.batch < 0) {
      refuse_state("its position is batch ", position.batch, " of epoch ", position.epoch);
    }
    // Trainers without shards may each have an order, and data, of their own.
    const bool is_one_order = plan_.shard_seed() || origin.trainers == 1;
    const std::optional<detail::DataDigest> digest = detail::DataDigest::saved_in(reader);
    if (digest && checks_data() && (is_one_order || !origin.is_elsewhere())) require_same_data(*digest);
    if constexpr (Stateful<Sampler>) {
      require_batch_size(saved_batch_size, origin);
      // The batches are known only once the sampler has its state, so it is the sampler that checks its settings.
      reader.part("sampler", sampler_);
      reader.on_commit([this, position] {
        plan_ = plan_of(position, dataset_size());
        stand_at(position);
      });
    } else {
      const auto plan = std::make_shared<Plan>(plan_of(position, dataset_size()));
      const bool has_order = reader.integer("order") == static_cast<std::int64_t>(plan->fingerprint());
      if (!has_order || saved_batch_size != batch_size()) require_batch_size(saved_batch_size, origin);
      // Another shard has other batches, and rounding can leave it one fewer.
      if (origin.is_elsewhere() ? position.batch > plan->size() : !has_order || position.batch >= plan->size()) {
        refuse_state("it was saved with a sampler that gives other batches than this one; in a job, keep the seed too");
      }
      if (origin.is_elsewhere() && is_one_order && has_order_seed && position.batch > 0) {
        require_order_seed(*plan, order_seed);
      }
      reader.on_commit([this, position, plan] {
        plan_ = std::move(*plan);
        stand_at(position);
      });
    }
  }

 private:
  /// A batch is taken when it is first looked at, so an adaptor that steps past its last one consumes no more.
  class Loop {
   public:
    explicit Loop(DataLoader& loader)
        : loader_(loader),
          batch_(loader.current_),
          prefetcher_(make, &loader, loader.start_source(), loader.size(), loader.options_.workers,
                      loader.options_.prefetch) {
      batch_.reset();
      loader_.looping_ = true;
    }
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop() {
      loader_.state_ = loader_.state();
      loader_.was_left_ = loader_.was_left_ && loader_.state_.batch > 0;
      loader_.looping_ = false;
    }

    bool done() const { return !batch_ && loader_.state_.batch == loader_.size(); }

    BatchType& current() {
      if (batch_) return *batch_;
      if (done()) detail::fail<ValueError>("DataLoader: this iterator is at the end of its epoch");
      // Kept until the batch stands, so that a failed copy to the device cannot lose it.
      if (!made_) made_ = prefetcher_.take();
      batch_.emplace(static_cast<const HostBatch*>(made_.get())->on(loader_.stages_.device));
      made_.reset();
      loader_.source_.consume(loader_.state_.batch++);
      loader_.was_left_ = true;
      return *batch_;
    }

    void advance() {
      current();
      batch_.reset();
    }

   private:
    static detail::Prefetcher::Item make(void* closure, Index batch) {
      DataLoader& loader = *static_cast<DataLoader*>(closure);
      const NoGrad no_grad;
      return std::make_shared<HostBatch>(loader.source_.make(loader.plan_, batch, loader.stages_));
    }

    DataLoader& loader_;
    std::optional<BatchType>& batch_;
    detail::Prefetcher prefetcher_;
    detail::Prefetcher::Item made_;
  };

  static const LoaderOptions& checked(const LoaderOptions& options) {
    detail::checked_count("DataLoader: workers", options.workers, 0);
    detail::checked_count("DataLoader: prefetch", options.prefetch, 1);
    return options;
  }

  Index dataset_size() { return source_.size(); }

  /// Returns the first batch that is to be made.
  Index start_source() {
    source_.start(plan_, state_.batch);
    return state_.batch;
  }

  /// Zero if the sampler does not say.
  Index batch_size() const {
    if constexpr (requires(const Sampler& sampler) {
                    { sampler.batch_size() } -> std::integral;
                  }) {
      return static_cast<Index>(sampler_.batch_size());
    } else {
      return 0;
    }
  }

  /// A position counts batches, so it holds for another number of trainers if they take as many samples a step.
  void require_batch_size(Index saved, const detail::StateOrigin& origin) const {
    const Index step_samples = batch_size() * origin.trainers;
    if (step_samples % origin.saved_trainers == 0 && step_samples / origin.saved_trainers == saved) return;
    if (origin.saved_trainers == origin.trainers) {
      refuse_state("it was saved with a batch size of ", saved, ", but this one has ", batch_size());
    }
    refuse_state("it was saved by ", origin.saved_trainers, " trainer(s) with a batch size of ", saved, ", but here ",
                 origin.trainers, " have ", batch_size(), "; keep the product the same, at ",
                 static_cast<double>(saved) * static_cast<double>(origin.saved_trainers),
                 ", or have the program pass io::skip(\"loader\")");
  }

  /// The batches of another number of trainers cannot be compared with the saved ones, but their seed can.
  void require_order_seed(const Plan& plan, std::uint64_t saved) const {
    const Epoch epoch{plan.shard_seed() ? plan.epoch().seed : saved, plan.epoch().number};
    const Plan as_saved(sampler_, epoch, {saved, detail::ShardSeed::Kind::forced}, plan.dataset_size());
    if (as_saved.fingerprint() == plan.fingerprint()) return;
    refuse_state("it was saved in the middle of an order with the seed ", saved,
                 "; deal it out with a Shard that has `.seed = ", saved, "U`, or with `job.shard(", saved, "U)`");
  }

  /// A data set with a state of its own gets it only after the comparison, and reading samples might change it.
  bool checks_data() const { return options_.check_data && !plan_.is_private() && !Stateful<Data>; }

  void require_same_data(const detail::DataDigest& saved) const {
    digest_ = source_.digest(stages_);
    if (!digest_ || digest_->matches(saved)) return;
    // Samples that a generator of the user's own changes at every reading prove nothing.
    const std::optional<detail::DataDigest> again = source_.digest(stages_);
    if (!again || !again->matches(*digest_)) return;
    refuse_state("it was saved with other samples than this data set's; if the data is meant to change, make the ",
                 "loader with `{.check_data = false}`, or start it anew with `io::skip(\"loader\")`");
  }

  LoaderState start_of(Index epoch) const { return {state_.seed, epoch, 0, state_.shard_seed}; }

  Plan plan_of(const LoaderState& state, Index samples) const {
    return Plan(sampler_, {state.seed, state.epoch}, {state.shard_seed}, samples);
  }

  bool has_plan_for(const LoaderState& state, Index samples) const {
    return plan_.serves({state.seed, state.epoch}, state.shard_seed, samples);
  }

  /// The plan must be that of `position`.
  void stand_at(const LoaderState& position) {
    state_ = position;
    state_.shard_seed = plan_.shard_seed().value_or(0);
    state_ = state();
    was_left_ = false;
  }

  std::int64_t order_of(const LoaderState& state, Index samples) const {
    return static_cast<std::int64_t>(has_plan_for(state, samples) ? plan_.fingerprint()
                                                                  : plan_of(state, samples).fingerprint());
  }

  template <class... Pieces>
  [[noreturn]] static void refuse_state(const Pieces&... pieces) {
    detail::fail<IoError>("the DataLoader cannot go on: ", pieces...);
  }

  void require_idle(const char* operation) const {
    if (looping_) detail::fail<ValueError>("DataLoader: ", operation, " was called inside a loop over the same loader");
  }

  void plan_for(const LoaderState& state) {
    if (has_plan_for(state, dataset_size()) && state.batch < size()) return;
    Plan plan = plan_of(state, dataset_size());
    if (state.batch >= plan.size()) {
      detail::fail<ValueError>("DataLoader: cannot go on after batch ", state.batch, " of an epoch that has ",
                               plan.size(), "; the data or the batch size has changed");
    }
    plan_ = std::move(plan);
  }

  LoaderOptions options_;
  Stages stages_;
  mutable Source source_;  ///< a save reads samples, and a data set's `operator[]` need not be const
  Sampler sampler_;
  LoaderState state_;
  Plan plan_;
  std::optional<BatchType> current_;                  ///< here, so that `*loader.begin()` outlives its iterator
  mutable std::optional<detail::DataDigest> digest_;  ///< from the last load, or else the first save
  bool looping_ = false;
  bool was_left_ = false;  ///< a loop took some of the epoch's batches, but not all
};

template <class Data, SamplerFor<Data> Sampler, LoaderExtra... Extras>
DataLoader(Data&&, Sampler, const LoaderOptions& = {}, Extras...) -> DataLoader<Data, Sampler, Extras...>;

}  // namespace sampan::data

// size() counts a whole epoch, but a loop that starts in its middle is shorter.
template <class Data, class Sampler, class... Extras>
inline constexpr bool std::ranges::disable_sized_range<sampan::data::DataLoader<Data, Sampler, Extras...>> = true;

#include <sampan/core/end_header.inc>
