// A job that trains as an MpiJob does, but whose ranks are threads.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <sampan/dist/collective/collective_job.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/thread_job.hpp"

namespace sampan::test::history {

/// Does each operation at once, by a gather.
class GatheringCommunicator final : public detail::Communicator {
 public:
  explicit GatheringCommunicator(ThreadJob& threads) : threads_(threads) {}

  Index rank() const override { return threads_.rank(); }
  Index size() const override { return threads_.size(); }

  void start_gather(std::string bytes) override { gathered_ = gather(bytes); }
  bool has_gathered() override { return true; }
  std::vector<std::string> gathered() override { return std::move(gathered_); }

  detail::Memory& memory() const override { return Cpu::memory(); }
  detail::CollectiveKernels kernels(DType /*dtype*/) const override { return detail::collective_kernels<float, Cpu>(); }

  void start_sum(const detail::Array& array) override {
    if (array.dtype() != DType::f32) throw JobError("only float is summed");
    const std::vector<std::string> all = gather(bytes_of(array));
    for (Index i = 0; i < array.size(); ++i) {
      float sum = 0;
      for (const std::string& bytes : all) {
        float term = 0;
        std::memcpy(&term, &bytes.at(static_cast<std::size_t>(i) * sizeof term), sizeof term);
        sum += term;
      }
      array.data<float>()[i] = sum;
    }
  }
  void start_broadcast(const detail::Array& array, Index root) override {
    const std::string bytes = gather(bytes_of(array)).at(static_cast<std::size_t>(root));
    bytes.copy(static_cast<char*>(array.address()), bytes.size());
  }
  void progress() override {}
  void wait() override {}

  void close() override {}
  void abandon() noexcept override { threads_.finish(); }

 private:
  static std::string_view bytes_of(const detail::Array& array) {
    return {static_cast<const char*>(array.address()), static_cast<std::size_t>(array.size()) * size_of(array.dtype())};
  }

  std::vector<std::string> gather(std::string_view own) {
    std::vector<std::string> all;
    for (auto& bytes : threads_.all_gather(own)) {
      if (!bytes) throw JobError("another trainer has left");
      all.push_back(std::move(*bytes));
    }
    return all;
  }

  ThreadJob& threads_;
  std::vector<std::string> gathered_;
};

class CollectiveThreadJob final : public detail::CollectiveJob {
 public:
  /// Buckets are so small that the model needs several.
  explicit CollectiveThreadJob(ThreadJob& threads)
      : CollectiveJob(std::make_unique<GatheringCommunicator>(threads), 8) {}
};

}  // namespace sampan::test::history
