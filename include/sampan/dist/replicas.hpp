// Data parallelism within one process, on CPU threads or on several GPUs.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdlib>
#include <deque>
#include <memory>
#include <optional>
#include <sampan/data/batch.hpp>
#include <sampan/dist/mirror.hpp>
#include <sampan/dist/replicas/gpu_reduction.hpp>
#include <sampan/tensor/loss.hpp>
#include <sampan/tensor/state.hpp>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

inline constexpr Index most_replicas = 1024;

/// Weighs the replicas' losses term by term.
class ReplicaLosses {
 public:
  struct Piece {
    Value value;
    double share;
  };

  /// Takes the next replica's. It waits for a GPU.
  void add(const Value& loss, const Array& weight, const LossTerms& terms);

  /// The whole batch's loss is the sum of `share * value` over all replicas' pieces.
  std::vector<Piece> pieces_of(int replica) const;

  /// Of the whole batch, for each term.
  const std::vector<double>& weights() const { return weights_; }

 private:
  /// The first is the loss as a whole, whose base is zero.
  struct Term {
    Value value;
    double factor;
    double weight;
    double base;
  };

  std::vector<std::vector<Term>> replicas_;
  std::vector<double> weights_;
  std::vector<double> bases_;
};

}  // namespace detail

namespace dist {

/// The environment variable CPU_NUM, or 1 if it is not set.
Index replicas_from_environment();

/// A model whose training steps are shared out: `opt.minimize(replicas, batch, loss_of)` gives each replica a share of
/// the batch, and makes the update that one replica would. To everything else it is the model itself, under the same
/// names. It refers to an lvalue and owns an rvalue.
///
/// Shares differ in size by at most one sample, and gradients count by their losses' weights. For a summed loss,
/// multiply the mean by the size of the whole batch. Each term of a sum of losses keeps its own weight; a product or a
/// quotient of two losses is refused, since the shares' gradients cannot make it up.
///
/// For each step a replica copies the model's struct, modes included, so the model must hold its layers by value. On
/// the model's device the copy shares the parameters' memory. With more than one replica:
/// - The loss function runs on several threads at once, and if it throws, nothing has changed. Capturing the trained
///   model is an AutogradError. It can capture other modules, such as a GAN's critic, whose batch norm must be in eval
///   mode. To relate a share to a captured whole batch, use `share.position(0)`.
/// - A forward pass that writes a parameter, or a buffer other than batch norm's statistics, gets a ValueError.
/// - Batch norm normalises each share, which has at least two samples if the batch has. Running statistics become the
///   replicas' mean, by their numbers of samples.
/// - Each replica draws its own dropout masks, so they depend on the count.
template <Module M, AnyDevice Device = Cpu>
class Replicas {
  using Model = std::remove_reference_t<M>;
  static_assert(std::copy_constructible<Model>,
                "each replica runs on a copy of the model's struct, so it must be copyable");

 public:
  /// On the CPU's threads. As many run at once as there are threads. Each replica's kernels run on one thread, so fewer
  /// replicas than threads leave cores idle; a single replica uses them all.
  Replicas(M model, std::integral auto count)
    requires std::same_as<Device, Cpu>
      : Replicas(std::forward<M>(model),
                 std::vector<Cpu>(static_cast<std::size_t>(checked(static_cast<Index>(count))))) {}

  /// One on each of `devices`. The model stays where it is, and is updated there. GPUs exchange its values and
  /// gradients through NCCL if the program links sampan::nccl, and otherwise through the host.
  ///
  /// Including `<sampan/dist/nccl.hpp>` in any source has the effect of that link. Keep the loader on the host, since a
  /// share on another GPU passes through it. The host reads the losses between forward and backward.
  ///
  /// With NCCL, dense gradients are summed during backward, in buckets of a quarter of the model or 25 MiB, whichever
  /// is less. The first step on a set of GPUs connects them, and checks one small sum:
  /// - If NCCL cannot start, or the check fails or has not ended in 30 s, those GPUs go through the host from then on,
  ///   and gpu::library_fallbacks() counts each step. NCCL_DEBUG=WARN shows the reason.
  /// - A wrong sum is a DeviceError. So is a later step in which NCCL fails, and the next one connects afresh. If an
  ///   earlier transfer had to be cut short, each GPU's next read throws too.
  /// - Later transfers have no deadline, nor has a call of NCCL that blocks the host, as connecting does.
  Replicas(M model, std::vector<Device> devices) : model_(std::forward<M>(model)), devices_(std::move(devices)) {
    checked(size());
    for (const Device& device : devices_) static_cast<void>(device.memory());  // a missing GPU is reported now
    detail::refuse_shared_parts("Replicas", model_);
    least_share_ = detail::least_share_for(model_);
  }

  Index size() const { return std::ssize(devices_); }

  Model& operator*() { return model_; }
  const Model& operator*() const { return model_; }
  Model* operator->() { return &model_; }
  const Model* operator->() const { return &model_; }
  explicit operator bool() const { return true; }

  /// The model's own forward pass.
  template <class... Inputs>
    requires std::invocable<const Model&, Inputs...>
  decltype(auto) operator()(Inputs&&... inputs) const {
    return std::as_const(model_)(std::forward<Inputs>(inputs)...);
  }

  static constexpr bool sampan_runs_own_passes = true;

  /// For an optimizer. Leaves the whole batch's gradients in the model, and returns its loss.
  template <class... Fields, class LossFunction, class Trainer>
  auto sampan_leave_gradients(const data::Batch<Fields...>& batch, LossFunction& loss_of, const Trainer& trainer) {
    using Share = decltype(batch.on(devices_[0]));
    using Result = decltype(loss_of(model_, std::declval<const Share&>()).detach());
    using Own = Replica<Share, Result>;
    static_assert(detail::is_loss<Result>,
                  "replicas weight their losses by what each is the mean of: return a Loss, as from mean_loss(values)");
    if (size() == 1 && holds_model(devices_[0])) {
      const Share whole = batch.on(devices_[0]);
      const auto loss = loss_of(model_, whole);
      trainer.backward(loss);
      return loss.detach();
    }
    if (detail::thread_context().replayables != nullptr)
      detail::fail<ValueError>("Replicas: a step cannot be captured");
    if (!grad_enabled()) detail::fail<AutogradError>("Replicas: a step cannot be made under NoGrad");

    // A replica without a sample adds nothing, so it does not run.
    const auto count = static_cast<int>(std::clamp<Index>(batch.size() / least_share_, 1, size()));
    const RandomState random = detail::next_mask_call();
    detail::GpuCopies copies = state_on_gpus();
    std::deque<Own> replicas;
    std::vector<const detail::Mirror*> mirrors(static_cast<std::size_t>(count));
    for (int i = 0; i < count; ++i) mirrors[i] = &replicas.emplace_back(devices_[i].memory(), copies).mirror;
    const auto on_each = [&](Index phase, const auto& body) {
      detail::cpu::parallel_parts(count, [&](int i) {
        const detail::ReplicaScope scope(replicas[i].mirror, devices_[i].memory().ordinal(),
                                         {.seed = detail::random_word(random, i, phase)});
        body(replicas[i], i);
      });
    };
    on_each(0, [&](Own& own, int i) {
      own.model.emplace(own.mirror.copy(model_));
      own.loss = loss_of(*own.model, std::as_const(own.samples.emplace(batch.share(i, count).on(devices_[i]))));
    });
    detail::ReplicaLosses losses;
    for (const Own& own : replicas) {
      losses.add(detail::value_of(own.loss), detail::LossAccess::weight(own.loss), detail::LossAccess::terms(own.loss));
    }
    using T = detail::ElementOf<Result>;
    const double mean = whole_loss<T>(losses, count);
    Result whole(detail::tensor_like<Result>({detail::filled<T>(replicas.front().loss.device(), {}, mean)}),
                 losses.weights().front());
    // Not on the replicas' threads, where fetching a loss scale would wait for the backward pass on the model's GPU.
    for (Own& own : replicas) own.root_gradient = trainer.template root_gradient<T>(own.loss.device());
    std::optional<detail::GpuReduction> reduction;
    if (copies.link() != nullptr) reduction.emplace(copies, mirrors);
    on_each(1, [&](Own& own, int i) {
      go_back(own, losses.pieces_of(i), trainer, reduction ? &*reduction : nullptr);
      detail::refuse_writes(own.mirror, *own.model);
    });
    if (reduction) {
      reduction->finish();
      std::vector<detail::Array> remaining;
      for (const Own& own : replicas) own.mirror.list_remaining(remaining);
      copies.spread(remaining);
    }

    std::vector<double> shares;
    for (const Own& own : replicas) {
      own.mirror.hand_over_gradients();
      shares.push_back(static_cast<double>(own.samples->size()) /
                       static_cast<double>(std::max<Index>(batch.size(), 1)));
    }
    if (detail::is_finite(mean)) detail::merge_buffers<Device>(mirrors, shares);
    trainer.engine().note_loss_weight(detail::weights_as_array(losses.weights()));
    return whole;
  }

 private:
  /// The model and the samples last until backward is done, since a recomputed function may refer to them.
  template <class Share, class Result>
  struct Replica {
    Replica(detail::Memory& memory, const detail::GpuCopies& copies) : mirror(memory, &copies) {}

    detail::Mirror mirror;
    std::optional<Model> model;
    std::optional<Share> samples;
    Result loss;
    detail::Array root_gradient;
  };

  static Index checked(Index count) {
    if (count < 1 || count > detail::most_replicas) {
      detail::fail<ValueError>("Replicas: there can be 1 to ", detail::most_replicas, ", but not ", count);
    }
    return count;
  }

  bool holds_model([[maybe_unused]] Device device) const {
    if constexpr (std::same_as<Device, Cpu>) {
      return true;
    } else {
      return std::ranges::all_of(detail::collect_state(model_), [&](const detail::StateEntry& entry) {
        return entry.array.memory().is_host() || &entry.array.memory().home() == &device.memory();
      });
    }
  }

  /// Sends the parameters and buffers to the replicas' GPUs, if those have a link.
  detail::GpuCopies state_on_gpus() const {
    std::vector<detail::Memory*> memories;
    std::vector<detail::Array> state;
    if constexpr (!std::same_as<Device, Cpu>) {
      for (const Device& device : devices_) memories.push_back(&device.memory());
      for (const detail::StateEntry& entry : detail::collect_state(model_)) {
        memories.push_back(&state.emplace_back(entry.array).memory());
      }
    }
    detail::GpuCopies copies(std::move(memories));
    copies.spread(state);
    return copies;
  }

  /// It waits for GPUs.
  template <class T>
  static double whole_loss(const detail::ReplicaLosses& losses, int count) {
    double mean = 0;
    for (int i = 0; i < count; ++i) {
      for (const auto& [value, share] : losses.pieces_of(i)) {
        if (share != 0) mean += share * detail::convert<double>(detail::read_element<T>(value.array, 0));
      }
    }
    return mean;
  }

  template <class Own, class Trainer>
  static void go_back(Own& own, const std::vector<detail::ReplicaLosses::Piece>& pieces, const Trainer& trainer,
                      detail::GradientObserver* observer) {
    using T = detail::ElementOf<decltype(Own::loss)>;
    const auto device = own.loss.device();
    const auto roots = std::make_shared<detail::Roots>();
    for (const auto& [value, share] : pieces) {
      if (!value.requires_grad()) continue;
      roots->inputs.push_back(value.node);
      roots->gradients.push_back(detail::map<T>(device, {}, detail::functor::Multiply{}, own.root_gradient,
                                                detail::filled<T>(device, {}, share)));
    }
    const detail::Value& loss = detail::value_of(own.loss);
    detail::BackwardPass pass(roots->inputs.empty() ? loss : detail::Value{{}, roots, loss.from_gradient});
    const bool reaches_any = pass.want([&](const detail::Leaf& leaf) {
      const detail::Leaf* const original = own.mirror.original_of(leaf);
      if (original != nullptr) return trainer.trains(*original);
      if (!trainer.trains(leaf)) return false;
      detail::fail<AutogradError>("Replicas: the loss function uses a parameter of ", leaf.value.dims(),
                                  " that is not its replica's; use the model that it is given, and do not capture one");
    });
    if (!reaches_any) trainer.report_unreached();
    pass.run(detail::Roots::unread_gradient(), {}, observer);
  }

  M model_;
  std::vector<Device> devices_;
  Index least_share_ = 1;
};

template <class M, std::integral Count>
Replicas(M&&, Count) -> Replicas<M, Cpu>;
template <class M, AnyDevice Device>
Replicas(M&&, std::vector<Device>) -> Replicas<M, Device>;

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/dist/impl/replicas.ipp>
#endif
