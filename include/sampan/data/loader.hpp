// DataLoader: a data set and a sampler, as a range of batches.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <sampan/data/batch.hpp>
#include <sampan/data/collate.hpp>
#include <sampan/data/dataset.hpp>
#include <sampan/data/epoch_plan.hpp>
#include <sampan/data/prefetcher.hpp>
#include <sampan/data/samplers.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::data {

struct LoaderOptions {
  /// Threads that make batches ahead of the loop. With none, the loop makes each itself. The batches are the same.
  int workers = 0;
  /// How many batches each worker may be ahead.
  int prefetch = 2;
  /// For the sampler and for random operations in the data set. By default it is drawn, and so follows manual_seed.
  std::optional<std::uint64_t> seed = std::nullopt;
};

/// Everything needed to continue a loader.
struct LoaderState {
  std::uint64_t seed = 0;
  Index epoch = 0;
  Index batch = 0;  ///< how many of the epoch's batches have been handed out; prefetched ones do not count

  friend bool operator==(const LoaderState&, const LoaderState&) = default;
};

/// A loop over it runs to the end of the current epoch. After a loop that was left early, the next one goes on with
/// the first batch that was not handed out. `Data` is a reference if the data set was given as an lvalue.
template <Dataset Data, AnyBatchSampler Sampler, AnyDevice Device = Cpu>
class DataLoader {
  using HostFields = decltype(detail::collate(std::declval<Data&>(), Selection{}, Epoch{}, 0));
  class Loop;

 public:
  using BatchType = decltype(detail::batch_on(std::declval<Device>(), Selection{}, std::declval<HostFields>()));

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

  /// Batches are made on the host and arrive on `device`.
  DataLoader(Data dataset, Sampler sampler, const LoaderOptions& options = {}, Device device = {})
      : dataset_(std::forward<Data>(dataset)),
        sampler_(std::move(sampler)),
        options_(checked(options)),
        device_(device),
        state_{.seed = options.seed ? *options.seed : detail::random_word(detail::next_random_call())},
        plan_(sampler_, {state_.seed, 0}, dataset_size()) {}
  DataLoader(DataLoader&&) = default;             // NOLINT(performance-noexcept-move-constructor): as its members
  DataLoader& operator=(DataLoader&&) = default;  // NOLINT(performance-noexcept-move-constructor)

  iterator begin() {
    require_idle("begin");
    plan_for(state_);
    return iterator(*this);
  }
  std::default_sentinel_t end() const { return {}; }

  /// The number of batches in a whole epoch.
  Index size() const { return plan_.size(); }
  /// The number of epochs that are complete, which is also the number of the one under way.
  Index epoch() const { return state_.epoch; }
  const std::remove_reference_t<Data>& dataset() const { return dataset_; }
  const Sampler& sampler() const { return sampler_; }

  /// Inside a loop, the batch in hand counts as consumed.
  LoaderState state() const { return state_.batch < size() ? state_ : LoaderState{state_.seed, state_.epoch + 1, 0}; }

  void set_state(const LoaderState& state) {
    require_idle("set_state");
    detail::checked_count("DataLoader: the state's epoch", state.epoch, 0);
    detail::checked_count("DataLoader: the state's batch", state.batch, 0);
    plan_for(state);
    state_ = state;
  }

  /// Goes back to the first batch of the current epoch.
  void rewind() { set_state({state_.seed, state_.epoch, 0}); }

  static constexpr std::string_view checkpoint_name = "loader";

  /// Saves state(), and enough to notice other data or another sampler. A Stateful sampler is saved too.
  void save_state(StateWriter& writer) const {
    const LoaderState position = state();
    writer.integer("seed", static_cast<std::int64_t>(position.seed));
    writer.integer("epoch", position.epoch);
    writer.integer("batch", position.batch);
    writer.integer("samples", plan_.dataset_size());
    writer.integer("batch_size", batch_size());
    if constexpr (Stateful<Sampler>) {
      writer.part("sampler", sampler_);
    } else {
      writer.integer("order", order_of({position.seed, position.epoch}, plan_.dataset_size()));
    }
  }

  void load_state(StateReader& reader) {
    require_idle("load_state");
    const LoaderState position{static_cast<std::uint64_t>(reader.integer("seed")), reader.integer("epoch"),
                               reader.integer("batch")};
    if (const Index saved = reader.integer("samples"); saved != dataset_size()) {
      refuse_state("it was saved with a data set of ", saved, " samples, but this one has ", dataset_size());
    }
    if (const Index saved = reader.integer("batch_size"); saved != batch_size()) {
      refuse_state("it was saved with a batch size of ", saved, ", but this one has ", batch_size());
    }
    if (position.epoch < 0 || position.batch < 0) {
      refuse_state("its position is batch ", position.batch, " of epoch ", position.epoch);
    }
    const Epoch wanted{position.seed, position.epoch};
    if constexpr (Stateful<Sampler>) {
      // The batches are known only once the sampler has its state, so it is the sampler that checks its settings.
      reader.part("sampler", sampler_);
      reader.on_commit([this, position, wanted] {
        plan_ = detail::EpochPlan(sampler_, wanted, dataset_size());
        state_ = position;
        state_ = state();
      });
    } else {
      const auto plan = std::make_shared<detail::EpochPlan>(sampler_, wanted, dataset_size());
      if (reader.integer("order") != static_cast<std::int64_t>(plan->fingerprint()) || position.batch >= plan->size()) {
        refuse_state("it was saved with a sampler that gives other batches than this one");
      }
      reader.on_commit([this, position, plan] {
        plan_ = std::move(*plan);
        state_ = position;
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
          prefetcher_(make, &loader, loader.state_.batch, loader.size(), loader.options_.workers,
                      loader.options_.prefetch) {
      batch_.reset();
      loader_.looping_ = true;
    }
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop() {
      loader_.state_ = loader_.state();
      loader_.looping_ = false;
    }

    bool done() const { return !batch_ && loader_.state_.batch == loader_.size(); }

    BatchType& current() {
      if (batch_) return *batch_;
      if (done()) detail::fail<ValueError>("DataLoader: this iterator is at the end of its epoch");
      // Kept until the batch stands, so that a failed copy to the device cannot lose it.
      if (!fields_) fields_ = prefetcher_.take();
      const Selection& samples = loader_.plan_.samples(loader_.state_.batch);
      batch_.emplace(detail::batch_on(loader_.device_, samples, *static_cast<const HostFields*>(fields_.get())));
      fields_.reset();
      ++loader_.state_.batch;
      return *batch_;
    }

    void advance() {
      current();
      batch_.reset();
    }

   private:
    static detail::Prefetcher::Item make(void* closure, Index batch) {
      DataLoader& loader = *static_cast<DataLoader*>(closure);
      const detail::EpochPlan& plan = loader.plan_;
      // An empty batch, as Poisson sampling gives now and then, takes its other extents from the first sample.
      const bool empty = plan.samples(batch).size() == 0;
      const Selection first{std::vector<Index>(empty ? 1 : 0)};
      const auto fields = std::make_shared<HostFields>(detail::collate(
          loader.dataset_, empty ? first : plan.samples(batch), plan.epoch(), plan.samples_before(batch)));
      if (empty) std::apply([](auto&... field) { (drop_rows(field), ...); }, *fields);
      return fields;
    }

    template <AnyTensor X>
    static void drop_rows(X& field) {
      field = detail::tensor_like<X>({detail::value_of(field).array.sliced(0, 0, 0)});
    }

    DataLoader& loader_;
    std::optional<BatchType>& batch_;
    detail::Prefetcher prefetcher_;
    detail::Prefetcher::Item fields_;
  };

  static const LoaderOptions& checked(const LoaderOptions& options) {
    detail::checked_count("DataLoader: workers", options.workers, 0);
    detail::checked_count("DataLoader: prefetch", options.prefetch, 1);
    return options;
  }

  Index dataset_size() { return static_cast<Index>(dataset_.size()); }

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

  std::int64_t order_of(const Epoch& epoch, Index samples) const {
    return static_cast<std::int64_t>(
        plan_.serves(epoch, samples) ? plan_.fingerprint() : detail::EpochPlan(sampler_, epoch, samples).fingerprint());
  }

  template <class... Pieces>
  [[noreturn]] static void refuse_state(const Pieces&... pieces) {
    detail::fail<IoError>("the DataLoader cannot go on: ", pieces...);
  }

  void require_idle(const char* operation) const {
    if (looping_) detail::fail<ValueError>("DataLoader: ", operation, " was called inside a loop over the same loader");
  }

  void plan_for(const LoaderState& state) {
    const Epoch wanted{state.seed, state.epoch};
    if (plan_.serves(wanted, dataset_size()) && state.batch < size()) return;
    detail::EpochPlan plan(sampler_, wanted, dataset_size());
    if (state.batch >= plan.size()) {
      detail::fail<ValueError>("DataLoader: cannot go on after batch ", state.batch, " of an epoch that has ",
                               plan.size(), "; the data or the batch size has changed");
    }
    plan_ = std::move(plan);
  }

  Data dataset_;
  Sampler sampler_;
  LoaderOptions options_;
  Device device_;
  LoaderState state_;
  detail::EpochPlan plan_;
  std::optional<BatchType> current_;  ///< here, so that `*loader.begin()` outlives its iterator
  bool looping_ = false;
};

template <Dataset Data, AnyBatchSampler Sampler, AnyDevice Device = Cpu>
DataLoader(Data&&, Sampler, const LoaderOptions& = {}, Device = {}) -> DataLoader<Data, Sampler, Device>;

}  // namespace sampan::data

// size() counts a whole epoch, but a loop that starts in its middle is shorter.
template <class Data, class Sampler, class Device>
inline constexpr bool std::ranges::disable_sized_range<sampan::data::DataLoader<Data, Sampler, Device>> = true;
