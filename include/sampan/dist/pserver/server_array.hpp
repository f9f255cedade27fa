// An array that lies on the servers: a sharded table, or the optimizer's state for one tensor. As a Memory, it lets
// checkpoints and weight files be written and read a piece at a time, by the code that does so for a GPU.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <sampan/dist/pserver/client.hpp>
#include <sampan/engine/record.hpp>
#include <sampan/ops/gather.hpp>
#include <sampan/tensor/remote_table.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::pserver {

/// The memory of one array, which owns it.
class SAMPAN_VISIBLE ServerArray final : public RemoteMemory {
 public:
  /// With `holds_state`, the dims are [slots, stride].
  static Array make(Memory& home, DType dtype, const Dims& dims, bool holds_state) {
    static_cast<void>(checked_size(dims));
    return {*new ServerArray(home, dims, holds_state ? dims[1] * size_of(dtype) : 0), dtype, dims};
  }
  /// Null unless `array` lies on servers.
  static ServerArray* of(const Array& array) { return static_cast<ServerArray*>(RemoteMemory::of(array)); }

  bool is_bound() const { return tensor_ >= 0; }
  void bind(const std::shared_ptr<Client>& client, Index tensor) {
    client_ = client;
    tensor_ = tensor;
  }
  /// Says how the servers are to fill the table.
  void describe(TensorPlan& plan) const {
    plan.flags |= TensorPlan::is_sharded | start_.flags;
    plan.first = start_.first;
    plan.second = start_.second;
    plan.random = start_.random;
  }

  void draw(const UniformDraw& draw, const RandomState& state) override {
    start_as({.first = draw.low, .second = draw.high, .random = state});
  }
  void draw(const NormalDraw& draw, const RandomState& state) override {
    start_as({.flags = TensorPlan::starts_normal, .first = draw.mean, .second = draw.deviation, .random = state});
  }

  Rows look_up(const Value& table, const Array& ids, void (*settle_rows)(Leaf&, bool)) override {
    if (table.dims() != dims_ || !table.array.is_contiguous() || (table.node != nullptr && table.leaf() == nullptr)) {
      refuse_remote_use();
    }
    const Array places = ids.copied_to(Cpu::memory());
    const std::span<std::int64_t> wanted(places.data<std::int64_t>(), static_cast<std::size_t>(places.size()));
    Picks picks = picks_along("embedding", dims_, 0, places.size(), false);
    picks.positions = wanted.data();
    launch(Cpu{}, CheckPicks{picks});

    std::vector<std::int64_t> rows(wanted.begin(), wanted.end());
    std::sort(rows.begin(), rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    for (std::int64_t& id : wanted) id = std::ranges::lower_bound(rows, id) - rows.begin();

    // The table's device may be one that a replica stands in for.
    Memory& memory = ids.memory();
    const auto moved = [&](const Array& array) { return memory.is_host() ? array : array.copied_to(memory); };
    Value found{moved(client()->fetch_rows(tensor_, rows, table.array.dtype()))};
    report_reads("embedding", {&table}, {&ids});
    if (needs_gradient({&table})) {
      auto rule = [settle_rows, numbers = Array::from_host(memory, DType::i64, {std::ssize(rows)}, rows.data())](
                      BackwardStep& step) {
        step.give_rows(0, {numbers, step.gradient()}, settle_rows);
      };
      found = connect(std::make_shared<RuleNode<decltype(rule)>>("embedding", table.node->accumulate, rule),
                      found.array, {&table}, {});
    }
    return {found, moved(places)};
  }

  void* allocate(std::size_t /*bytes*/) override {
    if (std::exchange(is_allocated_, true)) refuse_remote_use();
    return reinterpret_cast<void*>(base_);  // NOLINT(performance-no-int-to-ptr): it is never followed
  }
  void release(void* /*block*/, std::size_t /*bytes*/) noexcept override { delete this; }

  void upload(void* block, const void* host, std::size_t bytes) override {
    transfer(block, bytes, nullptr, static_cast<const std::byte*>(host));
  }
  void download(void* host, const void* block, std::size_t bytes) override {
    transfer(block, bytes, static_cast<std::byte*>(host), nullptr);
  }
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override { refuse_remote_use(); }
  void zero(void* /*block*/, std::size_t /*bytes*/) override { refuse_remote_use(); }

  MemoryUsage usage() override { return {}; }
  void trim() override {}
  bool is_host() const override { return false; }
  int ordinal() const override { return home_.ordinal(); }
  Memory& home() override { return home_; }
  std::string name() const override { return "servers"; }

 private:
  ServerArray(Memory& home, const Dims& dims, std::size_t slot_bytes)
      : home_(home), dims_(dims), slot_bytes_(slot_bytes), base_(next_base(dims)) {}

  /// Addresses tell arrays apart, so each has a range of its own, beyond any that a process can have.
  SAMPAN_VISIBLE static std::uintptr_t next_base(const Dims& dims) {
    static std::atomic<std::uintptr_t> next{std::uintptr_t{1} << 60};
    return next.fetch_add(static_cast<std::uintptr_t>(round_up(dims.product(), 8) + 8) * sizeof(double));
  }

  void start_as(const TensorPlan& start) {
    if (is_bound()) fail<ValueError>("the servers have filled this table already; initialise it before attach");
    start_ = start;
  }

  std::shared_ptr<Client> client() const {
    if (!is_bound()) fail<ValueError>("the servers have not made this table yet; call the job's attach first");
    std::shared_ptr<Client> client = client_.lock();
    if (client == nullptr) fail<JobError>("this table lay on the servers of a job that has ended");
    return client;
  }

  void transfer(const void* block, std::size_t bytes, std::byte* into, const std::byte* from) const {
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(block) - base_;
    if (bytes == 0) return;
    if (slot_bytes_ == 0) return client()->transfer(tensor_, value_slot, offset, bytes, into, from);
    client()->transfer(tensor_, static_cast<std::int64_t>(offset / slot_bytes_), offset % slot_bytes_, bytes, into,
                       from);
  }

  Memory& home_;
  Dims dims_;
  std::size_t slot_bytes_;  ///< zero for a table
  std::uintptr_t base_;
  bool is_allocated_ = false;
  TensorPlan start_;
  std::weak_ptr<Client> client_;
  Index tensor_ = -1;
};

}  // namespace sampan::detail::pserver
