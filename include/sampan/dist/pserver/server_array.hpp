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
  static Array make(Memory& home, DType dtype, const Dims& dims, bool holds_state);
  /// Null unless `array` lies on servers.
  static ServerArray* of(const Array& array) { return static_cast<ServerArray*>(RemoteMemory::of(array)); }

  bool is_bound() const { return tensor_ >= 0; }
  void bind(const std::shared_ptr<Client>& client, Index tensor);
  /// Says how the servers are to fill the table.
  void describe(TensorPlan& plan) const;

  SAMPAN_DECL void draw(const UniformDraw& draw, const RandomState& state) override;
  SAMPAN_DECL void draw(const NormalDraw& draw, const RandomState& state) override;
  SAMPAN_DECL Rows look_up(const Value& table, const Array& ids, void (*settle_rows)(Leaf&, bool)) override;
  SAMPAN_DECL void* allocate(std::size_t /*bytes*/) override;
  void release(void* /*block*/, std::size_t /*bytes*/) noexcept override { delete this; }

  SAMPAN_DECL void upload(void* block, const void* host, std::size_t bytes) override;
  SAMPAN_DECL void download(void* host, const void* block, std::size_t bytes) override;
  void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override { refuse_remote_use(); }
  void zero(void* /*block*/, std::size_t /*bytes*/) override { refuse_remote_use(); }

  MemoryUsage usage() override { return {}; }
  void trim() override {}
  bool is_host() const override { return false; }
  int ordinal() const override { return home_.ordinal(); }
  Memory& home() override { return home_; }
  std::string name() const override { return "servers"; }

 private:
  ServerArray(Memory& home, const Dims& dims, std::size_t slot_bytes);

  /// Addresses tell arrays apart, so each has a range of its own, beyond any that a process can have.
  SAMPAN_VISIBLE static std::uintptr_t next_base(const Dims& dims) {
    static std::atomic<std::uintptr_t> next{std::uintptr_t{1} << 60};
    return next.fetch_add(static_cast<std::uintptr_t>(round_up(dims.product(), 8) + 8) * sizeof(double));
  }

  void start_as(const TensorPlan& start);
  std::shared_ptr<Client> client() const;
  void transfer(const void* block, std::size_t bytes, std::byte* into, const std::byte* from) const;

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

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/server_array.ipp>
#endif
