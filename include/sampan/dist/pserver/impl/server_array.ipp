// The bodies of dist/pserver/server_array.hpp.
#pragma once

#include <sampan/dist/pserver/server_array.hpp>

namespace sampan::detail::pserver {

/// The origin of rows that were fetched from the servers. Their gradient goes to the table as a sparse one.
struct FetchedRows final : Node {
  FetchedRows(Accumulate add, Array numbers, void (*settle)(Leaf&, bool))
      : Node("embedding", add), rows(std::move(numbers)), settle_rows(settle) {}

  void backward(BackwardStep& step) override { step.give_rows(0, {rows, step.gradient()}, settle_rows); }
  void drop_rule() override { rows = {}; }

  Array rows;
  void (*settle_rows)(Leaf&, bool);
};

SAMPAN_BODY Array ServerArray::make(Memory& home, DType dtype, const Dims& dims, bool holds_state) {
  static_cast<void>(checked_size(dims));
  return {*new ServerArray(home, dims, holds_state ? dims[1] * size_of(dtype) : 0), dtype, dims};
}

SAMPAN_BODY void ServerArray::bind(const std::shared_ptr<Client>& client, Index tensor) {
  client_ = client;
  tensor_ = tensor;
}

SAMPAN_BODY void ServerArray::describe(TensorPlan& plan) const {
  plan.flags |= TensorPlan::is_sharded | start_.flags;
  plan.first = start_.first;
  plan.second = start_.second;
  plan.random = start_.random;
}

SAMPAN_BODY void ServerArray::draw(const UniformDraw& draw, const RandomState& state) {
  start_as({.first = draw.low, .second = draw.high, .random = state});
}

SAMPAN_BODY void ServerArray::draw(const NormalDraw& draw, const RandomState& state) {
  start_as({.flags = TensorPlan::starts_normal, .first = draw.mean, .second = draw.deviation, .random = state});
}

SAMPAN_BODY RemoteMemory::Rows ServerArray::look_up(const Value& table, const Array& ids,
                                                    void (*settle_rows)(Leaf&, bool)) {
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
    const Array numbers = Array::from_host(memory, DType::i64, {std::ssize(rows)}, rows.data());
    connect(std::make_shared<FetchedRows>(table.node->accumulate, numbers, settle_rows), found, {&table});
  }
  return {found, {moved(places)}};
}

SAMPAN_BODY void* ServerArray::allocate(std::size_t /*bytes*/) {
  if (std::exchange(is_allocated_, true)) refuse_remote_use();
  return reinterpret_cast<void*>(base_);  // NOLINT(performance-no-int-to-ptr): it is never followed
}

SAMPAN_BODY void ServerArray::upload(void* block, const void* host, std::size_t bytes) {
  transfer(block, bytes, nullptr, static_cast<const std::byte*>(host));
}

SAMPAN_BODY void ServerArray::download(void* host, const void* block, std::size_t bytes) {
  transfer(block, bytes, static_cast<std::byte*>(host), nullptr);
}

SAMPAN_BODY ServerArray::ServerArray(Memory& home, const Dims& dims, std::size_t slot_bytes)
    : home_(home), dims_(dims), slot_bytes_(slot_bytes), base_(next_base(dims)) {}

SAMPAN_BODY void ServerArray::start_as(const TensorPlan& start) {
  if (is_bound()) fail<ValueError>("the servers have filled this table already; initialise it before attach");
  start_ = start;
}

SAMPAN_BODY std::shared_ptr<Client> ServerArray::client() const {
  if (!is_bound()) fail<ValueError>("the servers have not made this table yet; call the job's attach first");
  std::shared_ptr<Client> client = client_.lock();
  if (client == nullptr) fail<JobError>("this table lay on the servers of a job that has ended");
  return client;
}

SAMPAN_BODY void ServerArray::transfer(const void* block, std::size_t bytes, std::byte* into,
                                       const std::byte* from) const {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(block) - base_;
  if (bytes == 0) return;
  if (slot_bytes_ == 0) return client()->transfer(tensor_, value_slot, offset, bytes, into, from);
  client()->transfer(tensor_, static_cast<std::int64_t>(offset / slot_bytes_), offset % slot_bytes_, bytes, into, from);
}

}  // namespace sampan::detail::pserver
